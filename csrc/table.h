/* Every routine at width DS_WIDTH, exported as the table ds_<DS_ISA>. */
#include "discrete.h"
#include "fronts.h"
#include "gaussians.h"
#include "iteration.h"
#include "lanes.h"
#include "random.h"
#include "recursions.h"
#include "sparse.h"
#include "tiles.h"

#define QUOTED_(name) #name
#define QUOTED(name) QUOTED_(name)
#define TABLE_(name) ds_##name
#define TABLE(name) TABLE_(name)

const ds_simd TABLE(DS_ISA) = {
    .name = QUOTED(DS_ISA),
    .width = W,
    .seed = seed,
    .exponentials = exponentials,
    .reweigh = reweigh,
    .gammas = gammas,
    .reward_sums = reward_sums,
    .assemble = assemble,
    .eliminate = eliminate,
    .eliminate_panel = eliminate_panel,
    .find_deflation = find_deflation,
    .gauss_seidel = gauss_seidel,
    .bicgstab = bicgstab,
    .to_tile = to_tile,
    .interleave = interleave,
    .from_tile = from_tile,
    .within = within,
    .log_gaussian = log_gaussian,
    .mix = mix,
    .exponentiate = exponentiate,
    .moments = moments,
    .log_student = log_student,
    .tile_product = tile_product,
    .add_dots = add_dots,
    .whole_numbers = whole_numbers,
    .split_counts = split_counts,
    .look_up = look_up,
    .tally = tally,
    .forward = forward,
    .backward = backward,
    .flush_counts = flush_counts,
    .log_total = log_total,
    .normalise = normalise,
    .backtrack = backtrack,
    .forward_lanes = forward_lanes,
    .backward_lanes = backward_lanes,
    .backtrack_lanes = backtrack_lanes,
    .sparse_dot = sparse_dot,
    .sparse_add = sparse_add,
};
