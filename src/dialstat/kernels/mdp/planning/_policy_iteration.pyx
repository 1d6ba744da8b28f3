"""Optimal policies by policy iteration, on all of a table or with folds of its users held out."""

import numpy as np

from dialstat._core.checks import limit_cells

cimport cython
from libc.stdint cimport int32_t, uint8_t
from libc.string cimport memcmp, memcpy, memset

from dialstat.kernels.mdp.evaluation._method cimport ELIMINATION, Method, first_method, name_of
from dialstat.kernels.mdp.evaluation._solver cimport Solver
from dialstat.kernels.mdp.model._table cimport Table, copied
from dialstat.kernels.mdp.planning._bellman cimport Choice, QValues
from dialstat.kernels.mdp.planning._modified cimport ModifiedPolicyIteration
from dialstat.kernels.mdp.planning._proper cimport ProperPolicy
from dialstat.kernels.runtime.csrc cimport ds_pattern
from dialstat.kernels.runtime.threads cimport Worker, run

# Of value iteration between evaluations. The dearer those are, the more sweeps pay.
cdef Py_ssize_t FEWEST_SWEEPS = 3
cdef Py_ssize_t SWEEPS_PER_FILL = 8  # with the fill-in counted in multiples of the table
cdef double FAR_SIGHTED = 0.999  # the discount past which a tie, taken at every step, could matter
cdef int MOST_SHAPINGS = 8


@cython.internal
cdef class PolicyIteration(Worker):
    cdef Table table
    cdef QValues q
    cdef Solver solver
    cdef ProperPolicy proper
    cdef ModifiedPolicyIteration modified
    cdef Py_ssize_t n_states, n_equations, n_evaluations, n_sweeps
    cdef double discount
    cdef bint has_ties, mixes_slowly
    cdef bint shares_plan  # whether a plan for all the actions at once serves every policy well
    cdef bint holds_shared_plan  # whether that is the one in the solver
    cdef double* chosen  # the policy as a matrix
    cdef double* potential  # of each state; potential[-1] is the end's
    cdef double* shaped_reward
    cdef int32_t* action
    cdef int32_t* bounded_action  # the last policy that was evaluated
    cdef int32_t* earlier_action
    cdef int32_t* order

    def __init__(self, Table table, double discount):
        cdef Py_ssize_t n = table.rows.n_states
        cdef Method method = first_method(&table.rows, discount)
        self.table, self.n_states, self.discount = table, n, discount
        self.q = QValues(table, discount)
        self.proper = ProperPolicy(table) if discount == 1 else None
        if method != ELIMINATION:
            self.modified = ModifiedPolicyIteration(self.q, method)
        self.action = self.indices(n)

    cdef int make_solver(self) noexcept:
        """Made at first need: on a large model that sweeps solve, its memory would cost time."""
        cdef Py_ssize_t n = self.n_states
        try:
            self.chosen, self.order = self.doubles(self.table.n_rows), self.indices(n)
            self.bounded_action, self.earlier_action = self.indices(n), self.indices(n)
            if FAR_SIGHTED < self.discount < 1:
                self.potential = self.zeros(n + 1) + 1
                self.shaped_reward = self.doubles(self.table.n_outcomes)
            self.solver = Solver(self.table, self.discount, 1, True, False)
        except MemoryError as error:
            return self.fail(error)
        return 0

    cdef int work(self, Py_ssize_t chunk) noexcept nogil:
        return self.solve(False, False)

    cdef int solve(self, bint warm, bint lenient) noexcept nogil:
        """With `warm`, start from the values. With `lenient`, stop short of a loop that pays."""
        self.q.summarise()
        memcpy(self.action, self.q.first_action, self.n_states * sizeof(int32_t))
        self.n_sweeps = FEWEST_SWEEPS
        if self.modified is not None and not self.mixes_slowly:
            self.mixes_slowly = not self.modified.solve(self.action, warm, self)
            self.has_ties = self.modified.has_ties
            if self.stopped():
                return -1
        if self.modified is None or self.mixes_slowly:
            if self.prepare_solver() < 0:
                return -1
            if self.discount == 1:
                self.proper.find(self.q.weight, self.q.total, self.action)
            else:
                self.improve()
            if self.iterate(lenient) < 0:
                return -1
        # Undiscounted, an action that ties may be a way of never finishing.
        if not self.has_ties or self.discount == 1:
            return 0
        if self.discount > FAR_SIGHTED:
            return self.resolve_ties()
        self.take_first_ties()
        return 0

    cdef int iterate(self, bint lenient) noexcept nogil:
        """Evaluate, then improve, until the policy stays the same."""
        cdef Py_ssize_t round, size = self.n_states * sizeof(int32_t)
        for round in range(1000 + self.n_states):
            self.plan()
            if self.solver.ordering.loop_size and lenient:
                if round:
                    memcpy(self.action, self.bounded_action, size)
                return 0
            if self.evaluate() < 0 or self.stopped():
                return -1
            # A policy that comes back differs from those between by rounding alone.
            if round and memcmp(self.action, self.earlier_action, size) == 0:
                return 0
            if round & (round - 1) == 0:
                memcpy(self.earlier_action, self.action, size)
            memcpy(self.bounded_action, self.action, size)
            if not self.improve():
                return 0
        with gil:
            return self.fail(ValueError("policy iteration did not settle: lower the discount"))

    cdef void plan(self) noexcept nogil:
        cdef Py_ssize_t s, n_acting = 0
        for s in range(self.n_states):
            n_acting += self.action[s] >= 0
        # With a fold held out, a state may have become an end.
        cdef bint shared = self.shares_plan and n_acting == self.n_equations
        if shared and not self.holds_shared_plan:
            self.lay_out_all()
            self.solver.choose_method(self)
        self.holds_shared_plan = shared
        memset(self.chosen, 0, self.table.n_rows * sizeof(double))
        for s in range(self.n_states):
            if self.action[s] >= 0:
                self.chosen[s * self.q.rows.n_actions + self.action[s]] = 1
        if not shared:
            self.solver.plan(self.chosen, self.q.weight, self)
        cdef ds_pattern* p = self.solver.pattern
        cdef Py_ssize_t fill = p.upper_start[p.n] if self.solver.has_fill else 0
        if self.solver.has_fronts:
            fill = self.solver.fronts.n_factors // 2
        self.n_sweeps = FEWEST_SWEEPS + SWEEPS_PER_FILL * fill // (self.table.n_outcomes + 1)

    cdef int evaluate(self) noexcept nogil:
        self.n_evaluations += 1
        self.solver.rows = self.q.rows
        if self.discount == 1:
            self.q.tie = 1e-13 if self.solver.direct else 1e-11  # above the values' error
        return self.solver.evaluate(self.q.weight, self.q.value, self)

    cdef bint improve(self) noexcept nogil:
        """Switch to clearly better actions, and return whether there were any."""
        cdef Py_ssize_t i, s, a, sweep, n_changes
        cdef Choice best
        for sweep in range(self.n_sweeps):
            self.q.rescale()
            n_changes, self.has_ties = 0, False
            for i in range(self.n_equations):
                s = self.order[self.n_equations - 1 - i if sweep % 2 else i]
                if self.action[s] < 0:
                    continue
                self.q.back_up(s)
                best = self.q.best(s)
                self.has_ties |= best.gap <= self.q.widest_tie
                a = self.action[s]
                if a != best.action and not self.q.ties(s, a, best.action):
                    self.action[s], n_changes = self.q.first_tie(s, best), n_changes + 1
                if n_changes or sweep:  # the last evaluation's values stay as they are
                    self.q.value[s] = self.q.q[s * self.q.rows.n_actions + self.action[s]]
            if n_changes == 0 or self.stopped():
                return n_changes > 0 or sweep > 0
        return True

    cdef int prepare_solver(self) noexcept nogil:
        """Order the states by all their actions, and plan for all if they share their successors.

        Along a chain, sweeps that meet successors first carry a distant reward back in one pass.
        """
        if self.solver is not None:
            return 0
        with gil:
            if self.make_solver() < 0:
                return -1
        cdef ds_pattern* p = self.solver.pattern
        cdef Py_ssize_t n_per_action = self.table.n_outcomes // self.q.rows.n_actions
        self.lay_out_all()
        self.n_equations = p.n
        memcpy(self.order, p.state, p.n * sizeof(int32_t))
        # At discount 1 each policy has closed loops of its own.
        if self.discount < 1 and p.start[p.n] <= 1.5 * n_per_action:
            self.solver.choose_method(self)
            self.shares_plan = self.holds_shared_plan = self.solver.direct
        return 0

    cdef void lay_out_all(self) noexcept nogil:
        cdef Py_ssize_t row
        for row in range(self.table.n_rows):
            self.chosen[row] = 1
        self.solver.stalled = False
        self.solver.ordering.list_edges(self.chosen, self.table.weight)
        self.solver.ordering.order_components(False)
        self.solver.ordering.lay_out()

    cdef void take_first_ties(self) noexcept nogil:
        cdef Py_ssize_t s
        for s in range(self.n_states):
            if self.action[s] > 0:
                self.q.back_up(s)
                self.action[s] = self.q.first_tie(s, self.q.best(s))

    cdef int resolve_ties(self) noexcept nogil:
        """Near discount 1 values dwarf rewards, and their rounding hides gaps that add up.

        Shaping the rewards with the values as potential keeps every gap and leaves values near 0.
        """
        cdef Py_ssize_t s, _, before
        if self.prepare_solver() < 0:
            return -1
        memset(self.potential, 0, self.n_states * sizeof(double))
        self.q.rows.reward, self.q.floor_share = self.shaped_reward, 1 - self.discount
        for _ in range(MOST_SHAPINGS):
            self.shape_rewards()
            before = self.n_evaluations
            self.q.summarise()
            if self.iterate(False) < 0:
                return -1
            if self.n_evaluations == before + 1:
                break
        self.take_first_ties()
        for s in range(self.n_states):
            self.q.value[s] = self.q.value[s] + self.potential[s]
        self.q.rows.reward, self.q.floor_share = self.table.rows.reward, 1
        return 0

    cdef void shape_rewards(self) noexcept nogil:
        """Move the values into the potential. Near potentials are subtracted first, exactly."""
        cdef Py_ssize_t s, e, n_actions = self.q.rows.n_actions
        cdef const int32_t* start = self.q.rows.start
        cdef double* potential = self.potential
        for s in range(self.n_states):
            potential[s], self.q.value[s] = potential[s] + self.q.value[s], 0
        for s in range(self.n_states):
            for e in range(start[s * n_actions], start[(s + 1) * n_actions]):
                self.shaped_reward[e] = (
                    self.table.rows.reward[e] - (1 - self.discount) * potential[s]
                    + self.discount * (potential[self.q.rows.next[e]] - potential[s])
                )


@cython.internal
cdef class CrossFit(PolicyIteration):
    """A chunk is one split."""

    cdef const int32_t[::1] user
    cdef const int32_t[:, ::1] folds
    cdef Py_ssize_t n_folds
    cdef uint8_t[:, ::1] follows
    cdef double* weight  # of each outcome, with a fold held out
    cdef double* weights  # (folds, outcomes)
    cdef int32_t* actions  # (folds, states)
    cdef double* guess  # the values with nothing held out
    cdef bint has_guess, guess_mixes_slowly

    def __init__(self, Table table, discount, user, folds, n_folds, follows):
        super().__init__(table, discount)
        self.user, self.folds, self.n_folds, self.follows = user, folds, n_folds, follows
        limit_cells("the folds", max(table.n_outcomes, table.rows.n_states) * n_folds)
        self.q.weight = self.weight = self.doubles(table.n_outcomes)
        self.weights = self.doubles(table.n_outcomes * n_folds)
        self.actions = self.indices(table.rows.n_states * n_folds)
        self.guess = self.zeros(table.rows.n_states)

    cdef int work(self, Py_ssize_t split) noexcept nogil:
        cdef Py_ssize_t n_outcomes = self.table.n_outcomes, n = self.n_states, i, e, held_out
        cdef const int32_t* fold = &self.folds[split, 0]
        cdef const int32_t* user = &self.user[0]
        cdef const int32_t* outcome = self.table.outcome
        cdef const int32_t* state = &self.table.steps.state[0]
        cdef const int32_t* action = &self.table.steps.action[0]
        cdef const double* step_weight = &self.table.steps.weight[0]
        cdef double* weights = self.weights
        cdef int32_t* actions = self.actions
        cdef uint8_t* follows = &self.follows[split, 0]
        cdef Py_ssize_t n_steps = self.table.steps.n
        # Undiscounted, the first guess would bear on ties.
        if not self.has_guess and self.discount < 1:
            memcpy(self.weight, self.table.weight, n_outcomes * sizeof(double))
            if self.solve(False, True) < 0:
                return -1
            memcpy(self.guess, self.q.value, n * sizeof(double))
            self.has_guess, self.guess_mixes_slowly = True, self.mixes_slowly
        if self.solver is not None:  # this worker's past must not matter
            self.solver.stalled = False
        self.mixes_slowly = self.guess_mixes_slowly
        memset(weights, 0, n_outcomes * self.n_folds * sizeof(double))
        for i in range(n_steps):
            if outcome[i] >= 0:
                weights[fold[user[i]] * n_outcomes + outcome[i]] += step_weight[i]
        for held_out in range(self.n_folds):
            # An outcome that only this fold has was summed alike twice, so it leaves exactly 0.
            for e in range(n_outcomes):
                self.weight[e] = self.table.weight[e] - weights[held_out * n_outcomes + e]
            memcpy(self.q.value, self.guess, n * sizeof(double))
            if self.solve(True, True) < 0:
                return -1
            memcpy(actions + held_out * n, self.action, n * sizeof(int32_t))
        for i in range(n_steps):
            follows[i] = (outcome[i] >= 0) & (actions[fold[user[i]] * n + state[i]] == action[i])
        return 0


def optimal_policy(Table table, discount):
    """The fields of a `Solution`."""
    cdef PolicyIteration worker = PolicyIteration(table, discount)
    cdef Py_ssize_t n = table.rows.n_states
    run(lambda: worker, 1, 0, None)
    if worker.n_evaluations:
        method, evaluation = "policy iteration", name_of(worker.solver.method)
    else:
        method, evaluation = "modified policy iteration", name_of(worker.modified.sweeps.method)
    n_iter = worker.n_evaluations or worker.modified.n_evaluations
    policy, values = copied(worker.action, n, np.int32), copied(worker.q.value, n, np.float64)
    return policy, values, method, evaluation, n_iter


def follows_held_out(Table table, discount, user, folds, n_folds, n_threads):
    follows = np.empty((len(folds), table.steps.n), dtype=np.uint8)
    run(
        lambda: CrossFit(table, discount, user, folds, n_folds, follows),
        len(folds), len(folds) * (2.0 * table.steps.n + 15.0 * n_folds * table.n_outcomes),
        n_threads,
    )
    return follows
