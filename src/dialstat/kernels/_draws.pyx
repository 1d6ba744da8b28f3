"""Many models at once, one in each lane: Dirichlet rows, and the values of policies in them."""

cimport cython
from libc.stdint cimport int32_t, uint64_t
from libc.string cimport memset

from dialstat.kernels._runtime cimport Worker, chunk_count, run, vector_steps
from dialstat.kernels._solver cimport Solver
from dialstat.kernels._steps cimport DS_LANES, ds_rng, ds_sparse, ds_steps
from dialstat.kernels._table cimport Table

# Relative to the largest value. A draw's is far below any Monte Carlo error.
cdef double EXACT_TOLERANCE = 1e-12
cdef double DRAW_TOLERANCE = 1e-8
# A weight that underflows could close an undiscounted loop, or empty one part of a pooled row.
cdef double LEAST_DRAWN_WEIGHT = 1e-100


@cython.internal
cdef class Draws:
    """How to draw the models. Entries from groups[g] to groups[g + 1] are one Dirichlet row."""

    cdef const uint64_t[::1] key
    cdef const int32_t* groups
    cdef const double* shape
    cdef ds_sparse by_user
    cdef Py_ssize_t n_groups, n_users  # no users: the shapes are fixed


@cython.internal
cdef class Blocks(Worker):
    """A chunk is a range of blocks of DS_LANES models, each block with its own random stream."""

    cdef const ds_steps* steps
    cdef Draws draws
    cdef Py_ssize_t n_models, n_chunks, n_entries
    cdef double* weight
    cdef double* shapes
    cdef double* scratch

    def __init__(self, Draws draws, n_entries, n_models, n_chunks):
        self.steps, self.draws = vector_steps(), draws
        self.n_entries, self.n_models, self.n_chunks = n_entries, n_models, n_chunks
        self.weight = self.doubles(n_entries * DS_LANES)
        n_users = 0 if draws is None else draws.n_users
        self.scratch = self.doubles(max(n_entries, n_users) * DS_LANES)
        self.shapes = self.doubles(n_entries * DS_LANES if n_users else 0)

    cdef int work(self, Py_ssize_t chunk) noexcept nogil:
        cdef Py_ssize_t block, n_blocks = (self.n_models + DS_LANES - 1) // DS_LANES
        cdef Py_ssize_t first = chunk * n_blocks // self.n_chunks
        for block in range(first, (chunk + 1) * n_blocks // self.n_chunks):
            self.fill(block)
            if self.use(block * DS_LANES, min(DS_LANES, self.n_models - block * DS_LANES)) < 0:
                return -1
            if (self.n_entries > 1000 or block % 64 == 63) and self.stopped():
                return -1
        return 0

    cdef void fill(self, Py_ssize_t block) noexcept nogil:
        cdef ds_rng rng
        cdef Py_ssize_t n_users = self.draws.n_users
        cdef const double* shape = self.draws.shape
        self.steps.seed(&rng, &self.draws.key[0], block)
        if n_users:
            self.steps.reweigh(&rng, &self.draws.by_user, n_users, self.scratch, self.shapes)
            shape = self.shapes
        self.steps.gammas(
            &rng, shape, n_users > 0, self.draws.groups, self.draws.n_groups, self.scratch,
            self.weight,
        )

    cdef int use(self, Py_ssize_t first, Py_ssize_t n) noexcept nogil:
        return 0


@cython.internal
cdef class Rows(Blocks):
    cdef const Py_ssize_t[::1] cell
    cdef double[:, ::1] out

    cdef int use(self, Py_ssize_t first, Py_ssize_t n) noexcept nogil:
        cdef Py_ssize_t g, e, lane
        cdef double total[DS_LANES]
        cdef const int32_t* groups = self.draws.groups
        for g in range(self.draws.n_groups):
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
    draws.key, draws.shape = key, &shape[0]
    draws.groups, draws.n_groups = &groups[0], len(groups) - 1
    n_entries = len(shape)
    cost = 2.0 * n_entries * len(out)
    n_chunks = chunk_count(cost, len(out) / DS_LANES)

    def make_worker():
        cdef Rows worker = Rows(draws, n_entries, len(out), n_chunks)
        worker.cell, worker.out = cell, out
        return worker

    run(make_worker, n_chunks, cost, n_threads)


@cython.internal
cdef class Values(Blocks):
    """Solves each policy in every model; `out` gets all states' values, or their `start` mean."""

    cdef Table table
    cdef list solvers
    cdef void** solver
    cdef const double[:, ::1] policies
    cdef const double[::1] start
    cdef const double[:, ::1] given  # the weights of every model's steps, unless they are drawn
    cdef double[:, :, ::1] out
    cdef double least
    cdef bint planned
    cdef double* centres  # each policy's values by the table's own weights

    cdef void fill(self, Py_ssize_t block) noexcept nogil:
        cdef Py_ssize_t i, lane, model
        if self.draws is not None:
            Blocks.fill(self, block)
            return
        memset(self.weight, 0, self.n_entries * DS_LANES * sizeof(double))
        for lane in range(DS_LANES):
            model = min(block * DS_LANES + lane, self.n_models - 1)
            for i in range(self.table.n_steps):
                if self.table.outcome[i] >= 0:
                    self.weight[self.table.outcome[i] * DS_LANES + lane] += self.given[model, i]

    cdef int use(self, Py_ssize_t first, Py_ssize_t n) noexcept nogil:
        cdef Py_ssize_t p
        for p in range(self.policies.shape[0]):
            if self.evaluate(<Solver>self.solver[p], p, first, n) < 0:
                return -1
        self.planned = True
        return 0

    cdef int solve_centre(self, Solver solver, double* centre) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(self.n_entries * DS_LANES):
            self.scratch[i] = self.table.weight[i // DS_LANES]
        if solver.solve(self.scratch, self.least, self) < 0:
            return -1
        for i in range(solver.pattern.n):
            centre[i] = solver.value[i * DS_LANES]
        return 0

    cdef int evaluate(
        self, Solver solver, Py_ssize_t p, Py_ssize_t first, Py_ssize_t n
    ) noexcept nogil:
        cdef Py_ssize_t i, lane, state
        cdef double mean[DS_LANES]
        cdef double* centre = self.centres + p * self.table.rows.n_states
        if not self.planned:
            solver.plan(&self.policies[p, 0], self.table.weight)
            if not solver.direct and self.solve_centre(solver, centre) < 0:
                return -1
        # Starting from the last block's values would tie the result to the threads.
        for i in range(0 if solver.direct else solver.pattern.n):
            for lane in range(DS_LANES):
                solver.value[i * DS_LANES + lane] = centre[i]
        if solver.solve(self.weight, self.least, self) < 0:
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
    bint insist,
) except -1:
    n_models = out.shape[1]
    cost = 3.0 * (table.n_outcomes + table.rows.n_states) * n_models
    if draws is not None and draws.n_users:
        cost += 0.1 * table.n_steps * n_models
    n_chunks = chunk_count(cost, (n_models + DS_LANES - 1) / DS_LANES)
    tolerance = EXACT_TOLERANCE if draws is None else DRAW_TOLERANCE

    def make_worker():
        cdef Values worker = Values(draws, table.n_outcomes, n_models, n_chunks)
        worker.table, worker.policies, worker.start = table, policies, start
        worker.given, worker.out = given, out
        worker.centres = worker.doubles(len(policies) * table.rows.n_states)
        worker.least = LEAST_DRAWN_WEIGHT if draws is not None and (discount == 1 or pooled) else 0
        worker.solvers = [
            Solver(table, discount, DS_LANES, tolerance, pooled, insist) for _ in policies
        ]
        worker.solver = <void**>worker.reserve(len(policies) * sizeof(void*))
        for p, solver in enumerate(worker.solvers):
            worker.solver[p] = <void*>solver
        return worker

    return run(make_worker, n_chunks, cost, n_threads)


def given_values(Table table, weights, policies, discount, out, n_threads, insist):
    run_values(table, None, weights, policies, discount, None, False, out, n_threads, insist)


def sampled_values(
    Table table, user, n_users, key, policies, discount, start, pooled, out, n_threads, insist
):
    cdef Draws draws = Draws()
    cdef Py_ssize_t g, rows_in_group = table.rows.n_actions if pooled else 1
    cdef int32_t* groups = table.indices(table.n_rows // rows_in_group + 1)
    draws.key, draws.shape, draws.groups = key, table.weight, groups
    for g in range(table.n_rows // rows_in_group + 1):
        if g == 0 or table.rows.start[g * rows_in_group] > groups[draws.n_groups]:
            draws.n_groups += g > 0
            groups[draws.n_groups] = table.rows.start[g * rows_in_group]
    if user is not None:
        draws.by_user, draws.n_users = table.by_user(user), n_users + 1
    run_values(table, draws, None, policies, discount, start, pooled, out, n_threads, insist)


@cython.internal
cdef class Single(Worker):
    cdef Solver solver
    cdef const double[::1] policy
    cdef double[::1] out

    cdef int work(self, Py_ssize_t chunk) noexcept nogil:
        cdef Py_ssize_t i
        self.solver.plan(&self.policy[0], self.solver.table.weight)
        if self.solver.solve(self.solver.table.weight, 0, self) < 0:
            return -1
        for i in range(self.solver.pattern.n):
            self.out[self.solver.pattern.state[i]] = self.solver.value[i]
        return 0


def single_values(Table table, policy, discount, out, insist):
    cdef Single worker = Single()
    worker.solver = Solver(table, discount, 1, EXACT_TOLERANCE, False, insist)
    worker.policy, worker.out = policy, out
    run(lambda: worker, 1, 0, None)
