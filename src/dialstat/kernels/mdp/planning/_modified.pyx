"""Modified policy iteration, for the models that `first_method` has iterated as they stand."""

cimport cython
from libc.math cimport INFINITY
from libc.string cimport memcpy

from dialstat.kernels.mdp.evaluation._method cimport Method
from dialstat.kernels.mdp.planning._bellman cimport Choice

cdef double INEXACTNESS = 0.1  # the residual, as a share of the last improvement's largest gain
cdef int MOST_ROUNDS = 30


cdef enum:
    BATCH = 256  # states whose backups are made together, so that their waits for memory overlap


@cython.final
cdef class ModifiedPolicyIteration(Buffers):
    """Evaluates each policy only as closely as the next improvement needs (Puterman and Shin)."""

    def __init__(self, QValues q, Method method):
        self.q, self.sweeps = q, Sweeps(q.table, q.discount, method)
        self.last_value = self.doubles(q.rows.n_states)
        self.safe_drift = self.doubles(q.rows.n_states)

    cdef bint solve(self, int32_t* action, bint warm, Worker worker) noexcept nogil:
        """Whether `action` and the values are now optimal. With `warm`, those are a first guess."""
        cdef Py_ssize_t n = self.q.rows.n_states, n_actions = self.q.rows.n_actions, s, a, best, _
        cdef const double* reward
        cdef double most
        cdef bint exact = False
        self.action, self.sweeps.weight, self.is_loaded = action, self.q.weight, False
        self.drift, self.largest_gain, self.n_evaluations = 0, self.q.reward_size, 0
        for s in range(n):
            self.safe_drift[s] = -1 if action[s] >= 0 else INFINITY
            reward, best, most = self.q.mean_reward + s * n_actions, action[s], -INFINITY
            for a in range(n_actions):
                best, most = a if reward[a] > most else best, max(most, reward[a])
            action[s] = best
        memcpy(self.last_value, self.q.value, n * sizeof(double))
        if warm:
            self.improve()
        for _ in range(MOST_ROUNDS):
            self.is_loaded = self.is_loaded or self.sweeps.load(action, True, worker)
            if not self.is_loaded or not (
                self.sweeps.solve(self.q.value, worker) if exact
                else self.sweeps.approach(self.q.value, INEXACTNESS * self.largest_gain, worker)
            ):
                return False
            self.n_evaluations += not exact  # an exact one finishes the last policy's
            self.add_drift()
            if self.improve():
                exact = False
            elif exact:
                return True
            else:
                exact = True
        return False

    cdef void add_drift(self) noexcept nogil:
        """A gap moves by no more than the span of the change in the values (MacQueen)."""
        cdef Py_ssize_t s, n = self.q.rows.n_states
        cdef double change, least = 0 if self.q.table.can_end else INFINITY, most = -least
        for s in range(n):
            change, self.last_value[s] = self.q.value[s] - self.last_value[s], self.q.value[s]
            least, most = min(least, change), max(most, change)
        self.drift += most - least

    cdef Py_ssize_t improve(self) noexcept nogil:
        """Switch to clearly better actions, and return how many."""
        cdef Py_ssize_t n = self.q.rows.n_states, batch, n_changes = 0
        self.q.rescale()
        self.has_ties, self.largest_gain = False, 0
        for batch in range((n + BATCH - 1) // BATCH):
            n_changes += self.improve_batch(batch * BATCH, min((batch + 1) * BATCH, n))
        if self.is_loaded and n_changes > n // 8:
            self.sweeps.find_deflation()
        return n_changes

    cdef Py_ssize_t improve_batch(self, Py_ssize_t first, Py_ssize_t end) noexcept nogil:
        """Only states whose gap the drift may have closed are looked at."""
        cdef Py_ssize_t i, s, n_open = 0, n_changed = 0, n_changes = 0
        cdef int32_t[BATCH] states
        cdef int32_t* action = self.action
        cdef const double* q
        cdef Choice best
        cdef double drift = self.drift * (1 + 1e-14) + self.q.widest_tie
        for s in range(first, end):
            states[n_open] = s
            n_open += self.safe_drift[s] <= drift
        for i in range(n_open):
            self.q.prefetch(states[min(i + 4, n_open - 1)], states[min(i + 8, n_open - 1)])
            self.q.back_up(states[i])
        for i in range(n_open):
            s = states[n_changed] = states[i]
            best = self.q.best(s)
            self.safe_drift[s] = self.drift + best.gap
            n_changed += best.action != action[s]
            if best.gap <= self.q.widest_tie:
                self.has_ties = True
        for i in range(n_changed):
            self.sweeps.prefetch(states[i], self.q.best(states[i]).action)
        for i in range(n_changed):
            s = states[i]
            best, q = self.q.best(s), self.q.q + s * self.q.rows.n_actions
            if self.q.ties(s, action[s], best.action):
                self.safe_drift[s] = -1
                continue
            self.largest_gain = max(self.largest_gain, q[best.action] - q[action[s]])
            action[s], n_changes = best.action, n_changes + 1
            if self.is_loaded and not self.sweeps.write(s, best.action):
                self.is_loaded = False
        return n_changes
