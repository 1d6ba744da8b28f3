"""The compiled backend: arrays in, arrays out, with NumPy and SciPy as its only imports.

Every function checks its arguments, takes any ordinary dtype or layout, and runs without the GIL.
Results have the same bits for any `n_threads`. `dialstat.reference` has the same functions in
plain NumPy.

The sequence functions take a `Chain` and the rows `X` of sequences laid end to end:

- `X`: (T, K) log-densities of the states, or with `mixtures` (T, D) features.
- `lengths`: the length of each sequence; one sequence by default.
- `labels`: (T,) codes from 0, or -1 where unknown, which needs a chain with a label chain.
- `mixtures`: the states' emissions. Passing them spares storing the (T, K) densities.
"""

from dialstat.kernels._beliefs import (
    Counts,
    Expectations,
    Filtered,
    LabelBeliefs,
    Messages,
    Path,
    Smoothed,
)
from dialstat.kernels._chains import (
    Filter,
    decode_labels,
    expectations,
    filter_labels,
    forward,
    forward_backward,
    log_likelihood,
    log_messages,
    smooth_labels,
    viterbi,
)
from dialstat.kernels._errors import UnboundedError
from dialstat.kernels._gaussians import Mixtures
from dialstat.kernels._layout import Chain
from dialstat.kernels._mixtures import Moments, gmm_log_density, gmm_statistics
from dialstat.kernels._policies import (
    Solution,
    cross_fit,
    evaluate_policy,
    sample_dirichlet,
    sample_policy_values,
    solve_mdp,
)
from dialstat.kernels._runtime import instruction_set, instruction_sets
from dialstat.kernels._tabular import TabularMDP
from dialstat.kernels._threads import thread_count

__all__ = [
    "Chain",
    "Counts",
    "Expectations",
    "Filter",
    "Filtered",
    "LabelBeliefs",
    "Messages",
    "Mixtures",
    "Moments",
    "Path",
    "Smoothed",
    "Solution",
    "TabularMDP",
    "UnboundedError",
    "cross_fit",
    "decode_labels",
    "evaluate_policy",
    "expectations",
    "filter_labels",
    "forward",
    "forward_backward",
    "gmm_log_density",
    "gmm_statistics",
    "instruction_set",
    "instruction_sets",
    "log_likelihood",
    "log_messages",
    "sample_dirichlet",
    "sample_policy_values",
    "smooth_labels",
    "solve_mdp",
    "thread_count",
    "viterbi",
]
