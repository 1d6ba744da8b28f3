"""Texts as sequences of numbered words: how far two of them overlap, and the terms they hold."""

import numpy as np

from dialstat._core.checks import count

cimport cython
from libc.math cimport sqrt
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memset

from dialstat.kernels.runtime.buffers cimport Buffers
from dialstat.kernels.runtime.threads cimport Worker, chunk_count, run

include "indices.pxi"
include "numbering.pxi"
include "scanner.pxi"
include "terms.pxi"


cdef enum:
    LAGS = 8
    MOST_WORDS = 0xFFFF  # of one text, that `repeats` reads
    MARK = -2
    UNMET = -1


cdef struct Use:
    Py_ssize_t visit  # to the last text that held a word; MARK for a mark of punctuation
    uint32_t held  # bit k says whether the text k before that one held it too


cdef inline uint64_t spread(uint32_t bits) noexcept nogil:
    """The lowest four bits, 16 apart, so that one sum counts each of them."""
    return (bits & 15) * 0x0000200040008001ULL & 0x0001000100010001ULL


@cython.final
cdef class Tokens:
    """Texts as sequences of lower-case words.

    A word is a run of letters, a run of digits, or any other character that is no space. In
    Chinese, Japanese, Thai, Lao, Burmese and Khmer, each letter is a word.

    Parameters
    ----------
    texts : iterable of str
        In any language.
    n_threads : int, optional
        By default OMP_NUM_THREADS, or every core.

    Examples
    --------
    >>> Tokens(["No, the 28X!"]).words(0)
    ['no', ',', 'the', '28', 'x', '!']
    """

    cdef list spellings  # of each code; 0 is the empty word, which marks both ends of a text
    cdef bytes marks  # whether each code is one of punctuation, once that is asked
    cdef object memory
    cdef int32_t* codes  # the words of one text after another
    cdef Py_ssize_t* bounds  # text i has the codes from bounds[i] to bounds[i + 1]
    cdef Py_ssize_t n_texts

    def __cinit__(self, texts, *, n_threads=None):
        cdef tuple given = tuple(texts)
        cdef Buffers memory = Buffers()
        self.memory, self.n_texts = memory, len(given)
        self.bounds = <Py_ssize_t*>memory.reserve((self.n_texts + 1) * sizeof(Py_ssize_t))
        self.spellings = scan(given, self.bounds, &self.codes, memory, n_threads)

    def __len__(self):
        return self.n_texts

    @property
    def lengths(self):
        """The number of words in each text."""
        lengths = np.empty(self.n_texts, np.intp)
        cdef Py_ssize_t[::1] out = lengths
        cdef Py_ssize_t i
        for i in range(self.n_texts):
            out[i] = self.bounds[i + 1] - self.bounds[i]
        return lengths

    def words(self, text):
        """The words of one text.

        Parameters
        ----------
        text : int
            Its place among the texts.

        Returns
        -------
        list of str
            In their order.
        """
        cdef Py_ssize_t k, i = range(self.n_texts)[text]
        return [self.spellings[self.codes[k]] for k in range(self.bounds[i], self.bounds[i + 1])]

    def measures(self, turns, n_columns, *, n_threads=None):
        """The lengths and overlaps of texts that are a table's cells, one column after another.

        An overlap is the number of words that two texts share, over the geometric mean of their
        numbers of words. A word counts once in each text, and an empty text overlaps with none.

        Parameters
        ----------
        turns : (N,) int
            Each row's place in its dialogue, from 0.
        n_columns : int
            The number of columns, C. If the first row opens no dialogue, each column's N texts come
            after those of one or more earlier rows.
        n_threads : int, optional
            By default OMP_NUM_THREADS, or every core.

        Returns
        -------
        (N, 2 C + C (C - 1) / 2) ndarray
            For each column, its number of words and its overlap with its text of the turn before.
            Then the overlap of each two columns.
        """
        cdef const Py_ssize_t[::1] turn = indices("turns", turns, 2**31 - 2)
        cdef Py_ssize_t n_rows = turn.shape[0], n = count("n_columns", n_columns, 0)
        cdef Py_ssize_t n_earlier = 0
        if n and n_rows and turn[0]:
            n_earlier = max(self.n_texts // n - n_rows, 1)
        if self.n_texts != (needed := n * (n_earlier + n_rows)):
            raise ValueError(f"these turns and columns need {needed} texts, not {self.n_texts}")
        measures = np.empty((n_rows, 2 * n + n * (n - 1) // 2))
        cdef double cost = 2.0 * (n + 1) * self.bounds[self.n_texts]
        cdef Py_ssize_t n_chunks = chunk_count(cost, n_rows)

        def make_worker():
            cdef Measurer worker = Measurer.__new__(Measurer)
            worker.tokens, worker.turn, worker.out = self, turn, measures
            worker.n_columns, worker.n_earlier, worker.n_chunks = n, n_earlier, n_chunks
            worker.met = <int64_t*>worker.zeros(len(self.spellings))
            return worker

        run(make_worker, n_chunks, cost, n_threads)
        return measures

    def repeats(self, start, turns, window, n_earlier=0, *, n_threads=None):
        """How far each of one party's turns repeats an earlier one.

        Parameters
        ----------
        start : int
            The place of the first text to read.
        turns : (N,) int
            Each text's place in its dialogue, from 0.
        window : int
            The number of earlier turns to compare it with, up to 8.
        n_earlier : int
            How many of the texts before `start` are earlier turns of the first dialogue.
        n_threads : int, optional
            By default OMP_NUM_THREADS, or every core.

        Returns
        -------
        n_words : (N,) ndarray
            Its distinct words other than marks of punctuation; -1 if it is empty.
        overlap : (N,) ndarray
            The greatest, as in `measures` but of those words.
        """
        cdef const Py_ssize_t[::1] turn = indices("turns", turns, 2**31 - 2)
        cdef Py_ssize_t n = turn.shape[0], n_lags = count("window", window, 1, LAGS)
        cdef Py_ssize_t first = count("start", start, 0, self.n_texts - n)
        cdef Py_ssize_t earliest = first - count("n_earlier", n_earlier, 0, first)
        n_words, overlap = np.empty(n, np.intp), np.empty(n)
        cdef double cost = 4.0 * (self.bounds[first + n] - self.bounds[first])
        cdef Py_ssize_t n_chunks = chunk_count(cost, n // (16 * LAGS))
        if self.marks is None:
            self.marks = bytes([len(<str>x) == 1 and not x.isalnum() for x in self.spellings])

        def make_worker():
            cdef RepeatFinder worker = RepeatFinder.__new__(RepeatFinder)
            cdef const uint8_t* marks = self.marks
            cdef Py_ssize_t code
            worker.tokens, worker.turn, worker.n_words, worker.out = self, turn, n_words, overlap
            worker.first, worker.earliest = first, earliest
            worker.n_lags, worker.n_chunks = n_lags, n_chunks
            worker.uses = <Use*>worker.reserve(len(self.marks) * sizeof(Use))
            for code in range(len(self.marks)):
                worker.uses[code] = Use(MARK if marks[code] else UNMET, 0)
            return worker

        run(make_worker, n_chunks, cost, n_threads)
        return n_words, overlap


@cython.final
@cython.internal
cdef class RepeatFinder(Worker):
    cdef Tokens tokens
    cdef const Py_ssize_t[::1] turn
    cdef Py_ssize_t[::1] n_words
    cdef double[::1] out
    cdef Py_ssize_t first, earliest, n_lags, n_chunks, n_visits
    cdef Use* uses  # of each word

    cdef int work(self, Py_ssize_t chunk) noexcept nogil:
        """It starts a window early, to learn what its first texts can repeat."""
        cdef Py_ssize_t row, text, lag, own, common, other, n = self.turn.shape[0]
        cdef Py_ssize_t low = chunk * n // self.n_chunks, high = (chunk + 1) * n // self.n_chunks
        cdef Py_ssize_t[2 * LAGS] sizes  # of the last texts, in a ring
        cdef uint64_t[2] shared
        cdef double best
        for text in range(max(self.first + low - self.n_lags, self.earliest), self.first + high):
            sizes[text % (2 * LAGS)] = own = self.visit(text, shared)
            row, best = text - self.first, 0
            if row < low:
                continue
            for lag in range(min(self.n_lags, self.turn[row], text - self.earliest)):
                common = shared[lag // 4] >> 16 * (lag % 4) & MOST_WORDS
                other = sizes[(text - lag - 1) % (2 * LAGS)]
                best = max(best, <double>common * common / max(other, 1))
            self.n_words[row] = own - (self.tokens.bounds[text] == self.tokens.bounds[text + 1])
            self.out[row] = sqrt(best / max(own, 1))
        return 0

    cdef inline Py_ssize_t visit(self, Py_ssize_t text, uint64_t* shared) noexcept nogil:
        """Count its words. `shared` gets how many each text before had too, in 16 bits each."""
        cdef const int32_t* codes = self.tokens.codes
        cdef Py_ssize_t k, own = 0, visit = self.n_visits, at = self.tokens.bounds[text]
        cdef uint64_t near = 0, far = 0
        cdef Use* uses = self.uses
        cdef Use* use
        for k in range(at, min(self.tokens.bounds[text + 1], at + MOST_WORDS)):
            use = &uses[codes[k]]
            if use.visit != visit and use.visit != MARK:
                use.held = use.held << min(visit - use.visit, LAGS + 1) | 1
                use.visit, own = visit, own + 1
                near += spread(use.held >> 1)
                far += spread(use.held >> 5)
        shared[0], shared[1], self.n_visits = near, far, visit + 1
        return own


@cython.final
@cython.internal
cdef class Measurer(Worker):
    cdef Tokens tokens
    cdef const Py_ssize_t[::1] turn
    cdef double[:, ::1] out
    cdef Py_ssize_t n_columns, n_earlier, n_chunks
    cdef int64_t* met  # the last visit to each word
    cdef int64_t n_visits

    cdef int work(self, Py_ssize_t chunk) noexcept nogil:
        cdef Py_ssize_t row, i, j, text, pair, n = self.turn.shape[0], stride = self.n_earlier + n
        for row in range(chunk * n // self.n_chunks, (chunk + 1) * n // self.n_chunks):
            pair = 2 * self.n_columns
            for i in range(self.n_columns):
                text = i * stride + self.n_earlier + row
                self.out[row, 2 * i] = self.tokens.bounds[text + 1] - self.tokens.bounds[text]
                self.out[row, 2 * i + 1] = self.overlap(text, text - 1) if self.turn[row] else 0
                for j in range(i + 1, self.n_columns):
                    self.out[row, pair] = self.overlap(text, text + (j - i) * stride)
                    pair += 1
        return 0

    cdef inline double overlap(self, Py_ssize_t left, Py_ssize_t right) noexcept nogil:
        cdef const int32_t* codes = self.tokens.codes
        cdef const Py_ssize_t* bounds = self.tokens.bounds
        cdef int64_t* met = self.met
        cdef int64_t visit = self.n_visits + 1
        cdef Py_ssize_t k, n_left = 0, n_right = 0, n_shared = 0
        self.n_visits += 2
        for k in range(bounds[left], bounds[left + 1]):
            n_left += met[codes[k]] != visit
            met[codes[k]] = visit
        for k in range(bounds[right], bounds[right + 1]):
            n_shared += met[codes[k]] == visit
            n_right += met[codes[k]] != visit + 1
            met[codes[k]] = visit + 1
        return n_shared / sqrt(max(n_left * n_right, 1))
