"""Many models at once, one in each lane: Dirichlet rows, and the values of policies in them."""

cimport cython
from libc.stdint cimport int32_t, uint64_t
from libc.string cimport memset

from dialstat.kernels.mdp.evaluation._solver cimport Solver
from dialstat.kernels.mdp.model._table cimport Table
from dialstat.kernels.runtime.buffers cimport Buffers
from dialstat.kernels.runtime.csrc cimport DS_LANES, ds_counts, ds_rng, ds_scratch, ds_simd
from dialstat.kernels.runtime.simd cimport chosen_simd
from dialstat.kernels.runtime.threads cimport Worker, chunk_count, run

# A weight that underflows could close an undiscounted loop, or empty one part of a pooled row.
cdef double LEAST_DRAWN_WEIGHT = 1e-100
cdef Py_ssize_t BAND_ENTRIES = 1024


@cython.internal
cdef class Draws:
    """How to draw the models. Entries from groups[g] to groups[g + 1] are one Dirichlet row."""

    cdef const uint64_t[::1] key
    cdef const int32_t* groups
    cdef const double* shape
    cdef ds_counts by_user
    cdef Py_ssize_t n_users  # no users: the shapes are fixed


@cython.internal
cdef class Bands(Buffers):
    """Runs of states whose weights are made, and put into equations, while in the cache.

    Band b has states state[b] to state[b + 1], and those groups of entries from group[b].
    """

    cdef int32_t* state
    cdef int32_t* group
    cdef int32_t* groups  # the first entry of each row that has any, or with `pooled` each state
    cdef Py_ssize_t n, widest

    def __init__(self, Table table, bint pooled, Py_ssize_t most_entries):
        cdef Py_ssize_t n_states = table.rows.n_states, n_actions = table.rows.n_actions
        cdef Py_ssize_t s, row, end, size, n_groups = 0
        self.state, self.group = self.indices(n_states + 1), self.indices(n_states + 1)
        self.groups = self.indices(table.n_outcomes + 1)
        self.state[0] = self.group[0] = self.groups[0] = 0
        for s in range(1, n_states + 1):
            end = s * n_actions
            for row in range(end if pooled else end - n_actions + 1, end + 1):
                if table.rows.start[row] > self.groups[n_groups]:
                    n_groups += 1
                    self.groups[n_groups] = table.rows.start[row]
            size = self.groups[n_groups] - self.first_entry(self.n)
            if size > most_entries or s == n_states:
                self.n, self.widest = self.n + 1, max(self.widest, size)
                self.state[self.n], self.group[self.n] = s, n_groups

    cdef inline Py_ssize_t first_entry(self, Py_ssize_t b) noexcept nogil:
        return self.groups[self.group[b]]


@cython.internal
cdef class LaneBlocks(Worker):
    """A chunk is a range of blocks of DS_LANES models, each block with its own random stream."""

    cdef const ds_simd* simd
    cdef Draws draws
    cdef Py_ssize_t n_models, n_chunks, n_entries
    cdef bint slow  # whether a block is long beside a look at the clock
    cdef ds_rng* rng
    cdef double* weight
    cdef double* shapes
    cdef double* user_weight
    cdef ds_scratch scratch

    def __init__(self, Draws draws, Py_ssize_t n_entries, n_models, n_chunks):
        cdef Py_ssize_t lane, n_users = 0 if draws is None else draws.n_users
        self.simd, self.draws = chosen_simd(), draws
        self.n_entries, self.n_models, self.n_chunks = n_entries, n_models, n_chunks
        self.rng = <ds_rng*>self.reserve(sizeof(ds_rng))
        self.slow = n_entries + n_users > 1000
        self.weight = self.doubles(n_entries * DS_LANES)
        self.scratch = ds_scratch(
            self.doubles(n_entries * DS_LANES), self.indices(2 * n_entries + 1)
        )
        self.shapes = self.doubles(n_entries * DS_LANES if n_users else 0)
        self.user_weight = self.doubles((n_users + 1) * DS_LANES)
        for lane in range(DS_LANES):
            self.user_weight[lane] = 1  # nobody's

    cdef int work(self, Py_ssize_t chunk) noexcept nogil:
        cdef Py_ssize_t block, n_blocks = (self.n_models + DS_LANES - 1) // DS_LANES
        cdef Py_ssize_t first = chunk * n_blocks // self.n_chunks
        for block in range(first, (chunk + 1) * n_blocks // self.n_chunks):
            if self.draws is not None:
                self.simd.seed(self.rng, &self.draws.key[0], block)
                self.simd.exponentials(self.rng, self.draws.n_users, self.user_weight + DS_LANES)
            if self.block(block * DS_LANES, min(DS_LANES, self.n_models - block * DS_LANES)) < 0:
                return -1
            if (self.slow or block % 64 == 63) and self.stopped():
                return -1
        return 0

    cdef void draw(self, Py_ssize_t first, Py_ssize_t end) noexcept nogil:
        """Put these groups' variates in `weight`."""
        cdef const int32_t* groups = self.draws.groups
        cdef const double* shape = self.draws.shape + groups[first]
        if self.draws.n_users:
            self.simd.reweigh(
                &self.draws.by_user, groups[first], groups[end], self.user_weight, self.shapes
            )
            shape = self.shapes
        self.simd.gammas(
            self.rng, shape, self.draws.n_users > 0, groups + first, end - first, &self.scratch,
            self.weight,
        )

    cdef int block(self, Py_ssize_t first, Py_ssize_t n) noexcept nogil:
        return 0


@cython.internal
cdef class DirichletRows(LaneBlocks):
    cdef Py_ssize_t n_groups
    cdef const Py_ssize_t[::1] cell
    cdef double[:, ::1] out

    cdef int block(self, Py_ssize_t first, Py_ssize_t n) noexcept nogil:
        cdef Py_ssize_t g, e, lane
        cdef double total[DS_LANES]
        cdef const int32_t* groups = self.draws.groups
        self.draw(0, self.n_groups)
        for g in range(self.n_groups):
            memset(total, 0, sizeof(total))
            for e in range(groups[g], groups[g + 1]):
                for lane in range(DS_LANES):
                    total[lane] += self.weight[e * DS_LANES + lane]
            for e in range(groups[g], groups[g + 1]):
                for lane in range(DS_LANES):
                    self.weight[e * DS_LANES + lane] /= total[lane]
        for lane in range(n):
            for e in range(self.n_entries):
                self.out[first + lane, self.cell[e]] = self.weight[e * DS_LANES + lane]
        return 0


def dirichlet(const double[::1] shape, const int32_t[::1] groups, cell, key, out, n_threads):
    """Write a draw into each row of `out`. Entry e, whose shape is positive, goes to cell[e]."""
    cdef Draws draws = Draws()
    draws.key, draws.shape, draws.groups = key, &shape[0], &groups[0]
    n_entries = len(shape)
    cost = 2.0 * n_entries * len(out)
    n_chunks = chunk_count(cost, len(out) / DS_LANES)

    def make_worker():
        cdef DirichletRows worker = DirichletRows(draws, n_entries, len(out), n_chunks)
        worker.n_groups, worker.cell, worker.out = len(groups) - 1, cell, out
        return worker

    run(make_worker, n_chunks, cost, n_threads)


@cython.internal
cdef class PolicyValues(LaneBlocks):
    """Solves each policy in every model; `out` gets all states' values, or their `start` mean."""

    cdef Table table
    cdef Bands bands
    cdef list solvers
    cdef void** solver
    cdef const double[:, ::1] policies
    cdef const double[::1] start
    cdef const double[:, ::1] given  # the weights of every model's steps, unless they are drawn
    cdef double[:, :, ::1] out
    cdef double least
    cdef bint planned
    cdef double* warm_starts  # (policies, states)

    cdef int block(self, Py_ssize_t first, Py_ssize_t n) noexcept nogil:
        cdef Py_ssize_t p, b
        if not self.planned:
            self.planned = True
            for p in range(self.policies.shape[0]):
                if self.plan(<Solver>self.solver[p], p) < 0:
                    return -1
        for b in range(self.bands.n):
            if self.draws is None:
                self.take_given(first)
            else:
                self.draw(self.bands.group[b], self.bands.group[b + 1])
            for p in range(self.policies.shape[0]):
                (<Solver>self.solver[p]).assemble(
                    self.bands.state[b], self.bands.state[b + 1], self.weight, self.least
                )
        for p in range(self.policies.shape[0]):
            if self.evaluate(<Solver>self.solver[p], p, first, n) < 0:
                return -1
        return 0

    cdef void take_given(self, Py_ssize_t first) noexcept nogil:
        cdef Py_ssize_t i, lane, model
        memset(self.weight, 0, self.n_entries * DS_LANES * sizeof(double))
        for lane in range(DS_LANES):
            model = min(first + lane, self.n_models - 1)
            for i in range(self.table.steps.n):
                if self.table.outcome[i] >= 0:
                    self.weight[self.table.outcome[i] * DS_LANES + lane] += self.given[model, i]

    cdef int plan(self, Solver solver, Py_ssize_t p) noexcept nogil:
        """Iteration starts from the values of the table's own weights, which are found here."""
        cdef Py_ssize_t i, b, first
        solver.plan(&self.policies[p, 0], self.table.weight, self)
        if solver.direct:
            return 0
        for b in range(self.bands.n):
            first = self.bands.first_entry(b)
            for i in range((self.bands.first_entry(b + 1) - first) * DS_LANES):
                self.weight[i] = self.table.weight[first + i // DS_LANES]
            solver.assemble(self.bands.state[b], self.bands.state[b + 1], self.weight, self.least)
        if solver.solve(self) < 0:
            return -1
        solver.direct = solver.stalled  # a draw that stalls speaks for its own block alone
        solver.uneven = solver.corrected or self.draws is None  # draws share the table's scales
        for i in range(solver.pattern.n):
            self.warm_starts[p * self.table.rows.n_states + i] = solver.value[i * DS_LANES]
        return 0

    cdef int evaluate(
        self, Solver solver, Py_ssize_t p, Py_ssize_t first, Py_ssize_t n
    ) noexcept nogil:
        cdef Py_ssize_t i, lane, state
        cdef double mean[DS_LANES]
        cdef double* warm_start = self.warm_starts + p * self.table.rows.n_states
        # Starting from the last block's values would tie the result to the threads.
        for i in range(0 if solver.direct else solver.pattern.n):
            for lane in range(DS_LANES):
                solver.value[i * DS_LANES + lane] = warm_start[i]
        if solver.solve(self) < 0:
            return -1
        memset(mean, 0, sizeof(mean))
        for i in range(solver.pattern.n):
            state = solver.pattern.state[i]
            if self.start is None:
                for lane in range(n):
                    self.out[p, first + lane, state] = solver.value[i * DS_LANES + lane]
            else:
                for lane in range(DS_LANES):
                    mean[lane] += self.start[state] * solver.value[i * DS_LANES + lane]
        for lane in range(0 if self.start is None else n):
            self.out[p, first + lane, 0] = mean[lane]
        return 0


cdef int run_values(
    Table table, Draws draws, given, policies, double discount, start, bint pooled, out, n_threads,
) except -1:
    cdef Bands bands = Bands(table, pooled, table.n_outcomes if draws is None else BAND_ENTRIES)
    if draws is not None:
        draws.groups = bands.groups
    n_models = out.shape[1]
    cost = 3.0 * (table.n_outcomes + table.rows.n_states) * n_models
    if draws is not None and draws.n_users:
        cost += 0.1 * table.steps.n * n_models
    n_chunks = chunk_count(cost, (n_models + DS_LANES - 1) / DS_LANES)

    def make_worker():
        cdef PolicyValues worker = PolicyValues(draws, bands.widest, n_models, n_chunks)
        worker.table, worker.policies, worker.start = table, policies, start
        worker.bands, worker.given, worker.out = bands, given, out
        worker.warm_starts = worker.doubles(len(policies) * table.rows.n_states)
        worker.least = LEAST_DRAWN_WEIGHT if draws is not None and (discount == 1 or pooled) else 0
        worker.solvers = [
            Solver(table, discount, DS_LANES, draws is None, pooled) for _ in policies
        ]
        worker.solver = <void**>worker.reserve(len(policies) * sizeof(void*))
        for p, solver in enumerate(worker.solvers):
            worker.solver[p] = <void*>solver
        return worker

    return run(make_worker, n_chunks, cost, n_threads)


def given_values(Table table, weights, policies, discount, out, n_threads):
    run_values(table, None, weights, policies, discount, None, False, out, n_threads)


def sampled_values(
    Table table, user, n_users, key, policies, discount, start, pooled, out, n_threads
):
    cdef Draws draws = Draws()
    draws.key, draws.shape = key, table.weight
    if user is not None:
        draws.by_user, draws.n_users = table.by_user(user), n_users
    run_values(table, draws, None, policies, discount, start, pooled, out, n_threads)
