"""Split texts into words, with no knowledge of their language."""

from functools import cache

import numpy as np

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport sqrt
from libc.stdint cimport uint8_t, uint32_t, uint64_t

from dialstat.kernels.runtime.buffers cimport Buffers
from dialstat.kernels.text._indices cimport indices
from dialstat.kernels.text._numbering cimport Numbering, number_of


cdef extern from "Python.h":
    uint32_t* PyUnicode_AsUCS4(object, uint32_t*, Py_ssize_t, int) except NULL


cdef enum:
    LETTER = 1
    DIGIT = 2  # the digits of Indian scripts are letters too
    SPACE = 4
    # A key is one of these marks, and then up to seven bytes.
    WORD_START = 1
    WORD_GOES_ON = 2  # its first four bytes number the key before
    BATCH = 256  # texts

# Thai to Khmer, kana and Han are written without spaces, so each character is a word.
UNSPACED = (0xE00, 0xEFF), (0x1000, 0x109F), (0x1780, 0x17FF), (0x3040, 0x30FF), (0x3400, 0x9FFF)
MARKS = (0x300, 0x36F), (0x591, 0x5C7), (0x64B, 0x65F), (0x900, 0x963), (0x981, 0xDFF)


@cache
def character_classes(n_bits):
    """The flags of each character whose code has so many bits."""
    characters = np.arange(min(1 << n_bits, 0x110000), dtype=np.uint32).view("U1")
    digits = np.strings.isdecimal(characters)
    letters = (np.strings.isalnum(characters) | (characters == "_")) & ~digits
    for ranges, are_letters in (UNSPACED, False), (MARKS, True):
        for first, last in ranges:
            letters[first : last + 1] = are_letters
    flags = LETTER * letters + DIGIT * digits + SPACE * np.strings.isspace(characters)
    return flags.astype(np.uint8).tobytes()


@cython.final
cdef class Tokens:
    """Texts as sequences of lower-case words.

    A word is a run of letters, a run of digits, or any other character that is no space. In
    Chinese, Japanese, Thai, Lao, Burmese and Khmer, each letter is a word.

    Parameters
    ----------
    texts : iterable of str
        In any language.

    Examples
    --------
    >>> Tokens(["No, the 28X!"]).words(0)
    ['no', ',', 'the', '28', 'x', '!']
    """

    def __cinit__(self, texts):
        cdef list given = list(texts)
        cdef Buffers memory = Buffers()
        cdef Scanner scanner = Scanner()
        cdef Py_ssize_t first
        self.n_texts = len(given)
        self.bounds = <Py_ssize_t*>memory.reserve((self.n_texts + 1) * sizeof(Py_ssize_t))
        self.bounds[0] = 0
        batches = []
        for first in range(0, self.n_texts, BATCH):
            batches.append(scanner.read(given[first : first + BATCH], self.bounds + first))
            PyErr_CheckSignals()
        cdef bytes codes = b"".join(batches)
        self.codes = <const int32_t*><const char*>codes
        self.spellings, self.memory = scanner.spellings, (memory, codes)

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

    def overlaps(self, first, second):
        """The words that two texts share, over the geometric mean of their numbers of words.

        A word counts once in each text. An empty text has an overlap of 0 with any.

        Parameters
        ----------
        first, second : (N,) int
            The places of the two texts of each pair.

        Returns
        -------
        (N,) ndarray
            From 0 to 1, for each pair.
        """
        cdef const Py_ssize_t[::1] left = indices("first", first, self.n_texts)
        cdef const Py_ssize_t[::1] right = indices("second", second, self.n_texts)
        if left.shape[0] != right.shape[0]:
            raise ValueError("first and second must have one length")
        overlaps = np.empty(left.shape[0])
        cdef double[::1] out = overlaps
        cdef Buffers memory = Buffers()
        cdef double* met = memory.zeros(len(self.spellings))  # the last visit to each word
        cdef double visit = 0
        cdef Py_ssize_t pair, k, n_left, n_right, n_shared
        with nogil:
            for pair in range(left.shape[0]):
                n_left = n_right = n_shared = 0
                visit += 2
                for k in range(self.bounds[left[pair]], self.bounds[left[pair] + 1]):
                    n_left += met[self.codes[k]] != visit
                    met[self.codes[k]] = visit
                for k in range(self.bounds[right[pair]], self.bounds[right[pair] + 1]):
                    n_shared += met[self.codes[k]] == visit
                    n_right += met[self.codes[k]] != visit + 1
                    met[self.codes[k]] = visit + 1
                out[pair] = n_shared / sqrt(max(n_left * n_right, 1))
        return overlaps


@cython.final
@cython.internal
cdef class Scanner:
    """Numbers words by their bytes, so that no two can be confused."""

    cdef Numbering words, beginnings
    cdef list spellings

    def __cinit__(self):
        self.words, self.beginnings, self.spellings = Numbering(), Numbering(), [""]
        number_of(self.words, WORD_START)

    cdef bytes read(self, list texts, Py_ssize_t* bounds):
        """The codes of these texts' words. It fills in where each text ends, from bounds[1]."""
        cdef list lowered = list(map(str.lower, texts))
        cdef str joined = " ".join([*lowered, ""])  # so every run has an end
        cdef Py_ssize_t i, at = 0, start, size = len(joined), n_texts = len(texts)
        cdef Buffers memory = Buffers()
        cdef uint32_t* characters = <uint32_t*>memory.indices(size)
        cdef int32_t* codes = memory.indices(size)
        cdef Py_ssize_t* spans = <Py_ssize_t*>memory.reserve(2 * size * sizeof(Py_ssize_t))
        cdef Py_ssize_t[BATCH] ends
        cdef uint32_t bits = 127
        PyUnicode_AsUCS4(joined, characters, size, 0)
        for i in range(n_texts):
            ends[i] = len(<str>lowered[i]) + (ends[i - 1] + 1 if i else 0)
        for i in range(size):
            bits |= characters[i]
        cdef bytes table = character_classes(int(bits).bit_length())
        cdef const uint8_t* classes = table
        cdef Py_ssize_t n_codes = 0, n_new = 0, n_known = self.words.size
        cdef uint64_t key
        cdef uint8_t run
        with nogil:
            for i in range(n_texts):
                while at < ends[i]:
                    run, start = classes[characters[at]], at
                    at += 1
                    if run == SPACE:
                        continue
                    run, key = run & -run, self.extended(WORD_START, characters[start])
                    while classes[characters[at]] & run:
                        key = self.extended(key, characters[at])
                        at += 1
                    codes[n_codes] = number_of(self.words, key)
                    if codes[n_codes] == n_known + n_new:
                        spans[2 * n_new], spans[2 * n_new + 1] = start, at
                        n_new += 1
                    n_codes += 1
                    at += characters[at] == 32  # the usual space, skipped with no branch
                bounds[i + 1] = bounds[0] + n_codes
        self.spellings += [joined[spans[2 * i] : spans[2 * i + 1]] for i in range(n_new)]
        return (<char*>codes)[: n_codes * sizeof(int32_t)]

    cdef inline uint64_t extended(self, uint64_t key, uint32_t character) except 0 nogil:
        """The key with one more character: one byte, or three with the top bit set."""
        cdef int n_bits = 8 if character < 128 else 24
        if key >> (64 - n_bits):
            key = <uint64_t>WORD_GOES_ON << 32 | number_of(self.beginnings, key)
        return key << 8 | character if character < 128 else key << 24 | 1 << 23 | character
