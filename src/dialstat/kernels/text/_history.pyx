"""Sums over the last few exchanges and over the dialogue so far."""

from functools import lru_cache

import numpy as np

from dialstat._core.checks import count, numbers, shaped

cimport cython

include "indices.pxi"


@lru_cache(typed=True)  # a live dialogue brings the same ones with each exchange
def ascending(*windows):
    count("the number of windows", len(windows))
    checked = codes("windows", windows, 0, 2**31 - 2).astype(np.intp)
    if (np.diff(checked, prepend=0) <= 0).any():
        raise ValueError(f"windows must ascend from 1 or more, got {list(windows)!r}")
    return checked


@cython.final
cdef class History:
    """The rows of dialogues laid end to end, the first of which may have begun earlier.

    No sum runs across dialogues, so not even rounding carries from one to the next.

    Parameters
    ----------
    values : (T, D) array_like
        A row an exchange.
    turns : (T,) int
        Each row's place in its dialogue, from 0.
    windows : sequence of int
        Ascending numbers of rows.
    recent, total : (R, D) and (D,) array_like, optional
        Of the first dialogue's earlier rows: those still in the widest window, and the sum of all.

    Attributes
    ----------
    totals : (T, D) ndarray
        Each row's sum over its dialogue so far.
    """

    cdef readonly object turns, windows, totals
    cdef object values  # with the recent rows first
    cdef const double[:, ::1] value
    cdef double[:, ::1] total
    cdef const Py_ssize_t[::1] turn
    cdef const Py_ssize_t[::1] window
    cdef Py_ssize_t n_windows

    def __cinit__(self, values, turns, windows, recent=None, total=None):
        cdef Py_ssize_t i
        cdef const double[::1] before = None
        self.value = values = numbers("values", values, 2)
        self.turn = indices("turns", turns, 2**31 - 2)
        self.turns, self.windows = self.turn.base, tuple(windows)
        self.window = ascending(*self.windows)
        self.n_windows = self.window.shape[0]
        shaped("turns", self.turns, values.shape[:1])
        if total is not None:
            before = total = numbers("total", total, 1)
            shaped("total", total, values.shape[1:])
        self.total = self.totals = values.copy()
        with nogil:
            for i in range(self.total.shape[0]):
                if self.turn[i] and i:
                    add(&self.total[i, 0], &self.total[i - 1, 0], self.total.shape[1])
                elif self.turn[i] and before is not None:
                    add(&self.total[i, 0], &before[0], self.total.shape[1])
        if recent is not None:
            self.value = values = np.concatenate([numbers("recent", recent, 2), values])
        self.values = values

    @property
    def recent(self):
        """The last rows: those that share the widest window with the next one."""
        return self.values[max(self.value.shape[0] + 1 - self.window[self.n_windows - 1], 0) :]

    def sums(self, rows):
        """Sum over each window that ends at a row, and then over its dialogue so far.

        Parameters
        ----------
        rows : (N,) int
            The rows at which the sums end.

        Returns
        -------
        (N, windows + 1, D) ndarray
            Each window's, and then the dialogue's.
        """
        return self.levels(rows, False)

    def means(self, rows):
        """As `sums`, over their numbers of rows.

        Parameters
        ----------
        rows : (N,) int
            The rows at which the means end.

        Returns
        -------
        (N, windows + 1, D) ndarray
            Each window's, and then the dialogue's.
        """
        return self.levels(rows, True)

    cdef levels(self, rows, bint mean):
        cdef const Py_ssize_t[::1] row = indices("rows", rows, self.turn.shape[0])
        levels = np.empty((row.shape[0], self.n_windows + 1, self.value.shape[1]))
        cdef double[:, :, ::1] out = levels
        cdef Py_ssize_t i
        with nogil:
            for i in range(row.shape[0]):
                self.write_levels(row[i], mean, &out[i, 0, 0])
        return levels

    cdef void write_levels(self, Py_ssize_t row, bint mean, double* out) noexcept nogil:
        cdef Py_ssize_t j, level, lag = 0, turn = self.turn[row], width = self.value.shape[1]
        cdef Py_ssize_t last = row + self.value.shape[0] - self.turn.shape[0]
        cdef double* running = out + self.n_windows * width  # the dialogue's place, till the end
        cdef const double* values = &self.value[last, 0]
        for j in range(width):
            running[j] = 0
        for level in range(self.n_windows):
            while lag < min(self.window[level], turn + 1, last + 1):
                add(running, values - lag * width, width)
                lag += 1
            scaled(out + level * width, running, 1.0 / lag if mean else 1, width)
        scaled(running, &self.total[row, 0], 1.0 / (turn + 1) if mean else 1, width)


# Over plain pointers, the compiler makes vector loops of these.
cdef inline void add(double* out, const double* values, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(n):
        out[j] += values[j]


cdef inline void scaled(double* out, const double* values, double by, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(n):
        out[j] = by * values[j]
