"""The values of any policy in any model, by step 2 of the rule in `_method`."""

cimport cython
from libc.math cimport fabs, isfinite, sqrt
from libc.stdint cimport int32_t
from libc.stdlib cimport qsort
from libc.string cimport memset

from dialstat.kernels.mdp.evaluation._method cimport (
    BICGSTAB,
    ELIMINATION,
    GAUSS_SEIDEL,
    NESTED_DISSECTION,
    worth_dissecting,
)
from dialstat.kernels.mdp.evaluation._multifrontal cimport plan_fronts
from dialstat.kernels.runtime.csrc cimport DS_LANES, DS_SLOT_FIRST
from dialstat.kernels.runtime.simd cimport chosen_simd, single_simd
from dialstat.kernels.runtime.threads cimport run


cdef int STALLED = 1  # iteration could not prove its answer
cdef Py_ssize_t MOST_FILL = 1 << 26
cdef Py_ssize_t MOST_ELIMINATION = 1LL << 32
cdef Py_ssize_t MOST_ITERATIONS = 1500
cdef double LONGEST_HORIZON = 1e6  # beyond it a small residual no longer proves a small error
cdef double SLOWEST_RATE = 0.45  # of the residual in a sweep, past which BiCGSTAB gains more
cdef double STEPS_PER_ENTRY = 16  # of dense elimination, in the time of one entry of an iteration
cdef int MOST_CORRECTIONS = 30  # enough for the whole range of floating point

# Errors, relative to the largest value. A draw's is far below any Monte Carlo error.
cdef double EXACT_TOLERANCE = 1e-12
cdef double DRAW_TOLERANCE = 1e-8
cdef double ROUNDING = 1e-14
cdef double LOCAL_SLACK = 100  # times as much is allowed relative to a state's own terms


cdef double exact_residual(double discount) noexcept nogil:
    return max(EXACT_TOLERANCE * (1 - discount), ROUNDING)


cdef bint local_residuals(
    const ds_pattern* pattern, const ds_system* system, const double* value,
    const double* relative, Table table, double* residual,
) noexcept nogil:
    """Write the residuals that are large beside their own equation's terms, and 0 for the rest.

    Returns whether there are any: a huge value somewhere has then hidden the others' errors.
    """
    cdef Py_ssize_t lanes = system.lanes, lane, row, i, k, at
    cdef double largest, term, miss, size
    cdef bint found = False
    memset(residual, 0, pattern.n * lanes * sizeof(double))
    for lane in range(lanes):
        largest = 0
        for i in range(pattern.n):
            largest = max(largest, fabs(value[i * lanes + lane]))
        for row in range(pattern.n):
            at = (pattern.n - 1 - row if pattern.backward else row) * lanes + lane
            if LOCAL_SLACK * fabs(value[at]) >= largest:
                continue
            miss, size = system.reward[at] - value[at], fabs(system.reward[at])
            for k in range(pattern.start[row], pattern.start[row + 1]):
                term = system.entry[k * lanes + lane] * value[pattern.column[k] * lanes + lane]
                miss, size = miss + term, size + fabs(term)
            if (
                fabs(miss) > LOCAL_SLACK * relative[lane] * size
                and fabs(miss) > LOCAL_SLACK * relative[lane] * table.smallest_reward()
            ):
                residual[at], found = miss, True
    return found


cdef int ascending(const void* a, const void* b) noexcept nogil:
    return (<const int32_t*>a)[0] - (<const int32_t*>b)[0]


cdef class Solver(Buffers):
    """Solves `lanes` (1 or DS_LANES) models at once."""

    def __init__(self, Table table, double discount, Py_ssize_t lanes, bint exact, bint pooled):
        self.ordering = Ordering(table, discount, pooled)
        self.dissection = Dissection(self.ordering)
        cdef Py_ssize_t n = table.rows.n_states, n_entries = self.ordering.most_entries
        self.table, self.rows, self.pattern = table, table.rows, &self.ordering.pattern
        self.tolerance, self.uneven = EXACT_TOLERANCE if exact else DRAW_TOLERANCE, True
        self.simd = single_simd() if lanes == 1 else chosen_simd()
        self.capacity, self.cheap_fill = -1, min(4 * n_entries + 8 * n, MOST_FILL)
        self.pattern.lower_start = self.indices(n + 1)
        self.pattern.upper_start = self.indices(n + 1)
        self.system = ds_system(
            lanes=lanes, entry=self.doubles(n_entries * lanes), leak=self.doubles(n * lanes),
            reward=self.doubles(n * lanes), upper=NULL,
            deflation=self.doubles(n), work=self.doubles((4 * n + DS_SLOT_FIRST) * lanes),
        )
        self.value = self.zeros(n * lanes)
        self.right_side, self.solution = self.doubles(n * lanes), self.doubles(n * lanes)
        self.reserve_fill(self.cheap_fill)

    cdef int reserve_fill(self, Py_ssize_t fill) except -1:
        cdef Py_ssize_t n = self.table.rows.n_states
        fill = min(fill, n * n // 2)
        if fill > self.capacity:
            self.pattern.lower, self.pattern.upper = self.indices(fill + n), self.indices(fill + n)
            self.system.upper, self.capacity = self.doubles(fill * self.system.lanes), fill
        return 0

    cdef void plan(self, const double* policy, const double* weight, Worker worker) noexcept nogil:
        """Lay out the equations for models whose zero weights are those of `weight`."""
        self.ordering.list_edges(policy, weight)
        self.ordering.order_components(self.pattern.discount == 1)
        self.ordering.lay_out()
        self.choose_method(worker)
        if not self.direct and self.system.lanes > 1:  # one system would not repay the effort
            self.ordering.order_for_sweeps(weight)
            self.ordering.lay_out()

    cdef void choose_method(self, Worker worker) noexcept nogil:
        """Decide whether to eliminate the equations that have been laid out, and plan it if so."""
        cdef Py_ssize_t iteration = 12 * (self.pattern.start[self.pattern.n] + 6 * self.pattern.n)
        self.has_deflation = self.has_fill = self.has_fronts = False
        self.direct = (
            self.stalled
            or self.plan_fill(self.cheap_fill, iteration, worker)
            or worth_dissecting(&self.rows, self.pattern.discount, self.system.lanes)
            and self.dissect(worker)
        )

    cdef bint dissect(self, Worker worker) noexcept nogil:
        """Whether nested dissection makes elimination the quicker way. If so, it is planned."""
        if self.dissection.find_groups(STEPS_PER_ENTRY / sqrt(self.system.lanes)):
            with gil:
                try:
                    self.fronts = plan_fronts(self.dissection, MOST_FILL)
                    self.has_fronts = self.fronts is not None
                except MemoryError as error:
                    worker.fail(error)
        return self.has_fronts

    cdef bint plan_fill(self, Py_ssize_t most, Py_ssize_t budget, Worker worker) noexcept nogil:
        """Find where elimination fills in. Give up past `most` entries or `budget` steps."""
        cdef ds_pattern* p = self.pattern
        cdef Py_ssize_t i, j, k, n_columns, n_lower = 0, n_upper = 0, reached, steps = 0
        cdef int32_t* seen_in = self.ordering.scratch
        cdef const int32_t* columns
        memset(seen_in, -1, p.n * sizeof(int32_t))
        p.lower_start[0] = p.upper_start[0] = 0
        for i in range(p.n):
            seen_in[i], reached = i, n_lower
            columns, n_columns = p.column + p.start[i], p.start[i + 1] - p.start[i]
            while True:
                for k in range(n_columns):
                    j = columns[k]
                    if seen_in[j] != i:
                        seen_in[j] = i
                        p.lower[n_lower] = p.upper[n_upper] = j
                        n_lower += j < i
                        n_upper += j > i
                if reached == n_lower:
                    break
                j = p.lower[reached]
                reached += 1
                columns = p.upper + p.upper_start[j]
                n_columns = p.upper_start[j + 1] - p.upper_start[j]
                steps += n_columns + 2
            # Later rows seldom cost less than earlier ones.
            if steps > budget * min(1, 0.1 + (i + 1.0) / p.n) or max(n_lower, n_upper) > most:
                return False
            if i % 256 == 255 and worker.stopped():
                return False
            p.lower_start[i + 1], p.upper_start[i + 1] = n_lower, n_upper
        for i in range(p.n):
            k, n_columns = p.lower_start[i], p.lower_start[i + 1] - p.lower_start[i]
            if n_columns == i:  # a full row, as in most small models, needs no sorting
                for j in range(i):
                    p.lower[k + j] = j
            elif n_columns > 1:
                qsort(p.lower + k, n_columns, sizeof(int32_t), ascending)
        self.has_fill = True
        return True

    cdef void assemble(
        self, Py_ssize_t first, Py_ssize_t end, const double* weight, double least
    ) noexcept nogil:
        """Make the equations of these states, whose outcomes' weights start at `weight`."""
        self.simd.assemble(&self.rows, self.pattern, first, end, weight, least, &self.system)

    cdef int evaluate(self, const double* weight, double* value, Worker worker) noexcept nogil:
        """Solve one model. `value`, by state, brings the first guess and takes the result."""
        cdef Py_ssize_t i
        for i in range(self.pattern.n):
            self.value[i] = value[self.pattern.state[i]]
        self.assemble(0, self.rows.n_states, weight, 0)
        if self.solve(worker) < 0:
            return -1
        memset(value, 0, self.rows.n_states * sizeof(double))
        for i in range(self.pattern.n):
            value[self.pattern.state[i]] = self.value[i]
        return 0

    cdef int solve(self, Worker worker) noexcept nogil:
        """Put the assembled policy's values in `value`, which also holds the first guess."""
        cdef Py_ssize_t i, n = self.pattern.n
        cdef bint finite = True
        if self.ordering.loop_size:
            with gil:
                return worker.fail(self.ordering.unbounded())
        cdef int status = self.eliminate(worker) if self.direct else self.iterate(worker)
        if status == STALLED:
            self.stalled = True
            status = self.eliminate(worker)
        if status < 0:
            return -1
        for i in range(n * self.system.lanes):
            finite &= isfinite(self.value[i])
        if not finite:
            with gil:
                return worker.fail(ValueError(
                    "the values are beyond floating point: some states almost never reach an end. "
                    "Use a discount below 1"
                ))
        return 0

    cdef int reserve_most_fill(self, Worker worker) noexcept:
        try:
            return self.reserve_fill(MOST_FILL)
        except MemoryError as error:
            return worker.fail(error)

    cdef int eliminate(self, Worker worker) noexcept nogil:
        cdef Py_ssize_t first, n = self.pattern.n
        self.method = NESTED_DISSECTION if self.has_fronts else ELIMINATION
        if self.has_fronts:
            return self.fronts.solve(&self.system, self.value, worker)
        if not self.has_fill:
            with gil:
                if self.reserve_most_fill(worker) < 0:
                    return -1
            if not self.plan_fill(MOST_FILL, MOST_ELIMINATION, worker):
                with gil:
                    return worker.fail(ValueError(
                        "the model mixes too slowly to iterate and is too large to eliminate: "
                        "discount more"
                    ))
        for first in range(0, n, 64):
            self.simd.eliminate(self.pattern, &self.system, first, min(first + 64, n), self.value)
            if first and worker.stopped():
                return -1
        return 0

    cdef int iterate(self, Worker worker) noexcept nogil:
        """The error is at most the residual times the horizon, the expected number of steps."""
        cdef Py_ssize_t lane
        cdef double horizon[DS_LANES]
        cdef double relative[DS_LANES]
        self.method = GAUSS_SEIDEL
        if not self.has_deflation:  # the first model's serves for those like it
            self.simd.find_deflation(self.pattern, &self.system)
            self.has_deflation = True
        cdef int status = self.find_horizons(horizon, worker)
        if status:
            return status
        for lane in range(self.system.lanes):
            relative[lane] = max(self.tolerance / horizon[lane], ROUNDING)
        status = self.converge(
            self.system.reward, relative, 1e-20 * self.table.smallest_reward(), self.value, worker
        )
        return status if status or not self.uneven else self.correct_small_values(relative, worker)

    cdef int find_horizons(self, double* horizon, Worker worker) noexcept nogil:
        """The discount bounds them, or else a rough solution with a reward of 1 a step."""
        cdef Py_ssize_t i, lanes = self.system.lanes, size = self.pattern.n * lanes
        cdef bint bounded = (1 - self.pattern.discount) * LONGEST_HORIZON >= 1
        cdef double relative[DS_LANES]
        for i in range(lanes):
            horizon[i], relative[i] = 1 / (1 - self.pattern.discount) if bounded else 1, 0
        if bounded:
            return 0
        for i in range(size):
            self.right_side[i], self.solution[i] = 1, 0
        cdef int status = self.converge(self.right_side, relative, 0.5, self.solution, worker)
        for i in range(size if status == 0 else 0):
            horizon[i % lanes] = max(horizon[i % lanes], 2 * self.solution[i])
            if horizon[i % lanes] > LONGEST_HORIZON:
                return STALLED
        return status

    cdef int correct_small_values(self, const double* relative, Worker worker) noexcept nogil:
        """Iterative refinement. Each correction is solved to its own scale."""
        cdef Py_ssize_t i, _, size = self.pattern.n * self.system.lanes
        cdef int status
        for _ in range(MOST_CORRECTIONS):
            if not local_residuals(
                self.pattern, &self.system, self.value, relative, self.table, self.right_side
            ):
                return 0
            memset(self.solution, 0, size * sizeof(double))
            status = self.converge(self.right_side, relative, 0, self.solution, worker)
            if status:
                return status
            for i in range(size):
                self.value[i] += self.solution[i]
            self.corrected = True
        return STALLED

    cdef int converge(
        self, const double* reward, const double* relative, double absolute, double* v,
        Worker worker,
    ) noexcept nogil:
        cdef Py_ssize_t size = (self.pattern.start[self.pattern.n] + 1) * self.system.lanes
        cdef Py_ssize_t _, n_iterations = max(10, min(150, 200_000_000 // size))
        if self.simd.gauss_seidel(
            self.pattern, &self.system, reward, relative, absolute, SLOWEST_RATE, v
        ):
            return 0
        self.method = BICGSTAB
        for _ in range(MOST_ITERATIONS // n_iterations):
            if self.simd.bicgstab(
                self.pattern, &self.system, reward, relative, absolute, n_iterations, v
            ):
                return 0
            if worker.stopped():
                return -1
        return STALLED


@cython.internal
cdef class Evaluation(Worker):
    cdef Solver solver
    cdef const double[::1] policy
    cdef double[::1] value

    cdef int work(self, Py_ssize_t chunk) noexcept nogil:
        self.solver.plan(&self.policy[0], self.solver.table.weight, self)
        return self.solver.evaluate(self.solver.table.weight, &self.value[0], self)


def evaluate(Table table, policy, discount, value):
    """Turn the guess in `value` into the values."""
    cdef Evaluation worker = Evaluation()
    worker.solver = Solver(table, discount, 1, True, False)
    worker.policy, worker.value = policy, value
    run(lambda: worker, 1, 0, None)
