# Split texts into words, with no knowledge of their language, and number the words.

from functools import cache

from libc.string cimport memcpy


cdef extern from "Python.h":
    uint32_t* PyUnicode_AsUCS4(object, uint32_t*, Py_ssize_t, int) except NULL
    str PyUnicode_DecodeUTF32(const char*, Py_ssize_t, const char* errors, int* byte_order)
    const bint PY_LITTLE_ENDIAN


cdef enum:
    LETTER = 1
    DIGIT = 2  # the digits of Indian scripts are letters too
    SPACE = 4
    # A key is one of these marks, and then up to seven bytes.
    WORD_START = 1
    WORD_GOES_ON = 2  # its first four bytes number the key before
    BATCH = 1024  # texts
    TEXT_COST = 300  # nanoseconds

# Thai to Khmer, kana and Han are written without spaces, so each character is a word.
_UNSPACED = (0xE00, 0xEFF), (0x1000, 0x109F), (0x1780, 0x17FF), (0x3040, 0x30FF), (0x3400, 0x9FFF)
_MARKS = (0x300, 0x36F), (0x591, 0x5C7), (0x64B, 0x65F), (0x900, 0x963), (0x981, 0xDFF)


@cache
def _character_classes(n_bits):
    """The flags of each character whose code has so many bits."""
    characters = np.arange(min(1 << n_bits, 0x110000), dtype=np.uint32).view("U1")
    digits = np.strings.isdecimal(characters)
    letters = (np.strings.isalnum(characters) | (characters == "_")) & ~digits
    for ranges, are_letters in (_UNSPACED, False), (_MARKS, True):
        for first, last in ranges:
            letters[first : last + 1] = are_letters
    flags = LETTER * letters + DIGIT * digits + SPACE * np.strings.isspace(characters)
    return flags.astype(np.uint8).tobytes()


cdef list scan(tuple texts, Py_ssize_t* bounds, int32_t** codes, Buffers memory, n_threads):
    """Fill in `bounds` and `codes` as `Tokens` has them, and return the words' spellings."""
    cdef list batches = [None] * ((len(texts) + BATCH - 1) // BATCH)
    cdef Py_ssize_t i

    def make_worker():
        cdef Scanner scanner = Scanner.__new__(Scanner)
        scanner.texts, scanner.batches, scanner.lengths = texts, batches, bounds + 1
        return scanner

    try:
        run(make_worker, len(batches), <double>TEXT_COST * len(texts), n_threads)
        bounds[0] = 0
        for i in range(len(texts)):
            bounds[i + 1] += bounds[i]
        codes[0] = memory.indices(bounds[len(texts)])
        return merge(batches, codes[0])
    finally:
        batches.clear()  # they and the scanners hold each other


@cython.final
@cython.internal
cdef class Scanner(Worker):
    """Numbers words by their bytes, so that no two can be confused. Each thread has its own."""

    cdef tuple texts
    cdef list batches  # each gets its scanner, and its words by that one's numbers
    cdef Py_ssize_t* lengths
    cdef Numbering words, beginnings
    cdef list spellings
    cdef int32_t* merged  # each word's number among those of all scanners, once it has one

    def __cinit__(self):
        self.words, self.beginnings, self.spellings = Numbering(), Numbering(), [""]
        number_of(self.words, WORD_START)

    cdef int work(self, Py_ssize_t chunk) noexcept nogil:
        with gil:
            return self.read_batch(chunk)

    cdef int read_batch(self, Py_ssize_t batch) noexcept:
        try:
            texts = self.texts[batch * BATCH : (batch + 1) * BATCH]
            self.batches[batch] = self, self.read(texts, self.lengths + batch * BATCH)
        except BaseException as error:
            return self.fail(error)
        return 0

    cdef bytes read(self, tuple texts, Py_ssize_t* lengths):
        """The numbers of these texts' words. It fills in how many each text has."""
        cdef Py_ssize_t i, at = 0, start, size = 0, n_texts = len(texts)
        for text in texts:
            if not isinstance(text, str):
                raise TypeError(f"texts must all be str, but one is {text!r:.80}")
            size += 2 * len(<str>text) + 1  # in lower case, "İ" is two characters
        cdef Buffers memory = Buffers()
        cdef uint32_t* characters = <uint32_t*>memory.indices(size)
        cdef Py_ssize_t[BATCH] ends
        cdef uint32_t bits = 127
        for i in range(n_texts):
            ends[i] = at + copy_lowered(texts[i], characters + at, &bits)
            characters[ends[i]], at = c" ", ends[i] + 1  # so every run has an end
        cdef int32_t* codes = memory.indices(at)
        cdef Py_ssize_t* spans = <Py_ssize_t*>memory.reserve(2 * at * sizeof(Py_ssize_t))
        cdef bytes table = _character_classes(int(bits).bit_length())
        cdef const uint8_t* classes = table
        cdef Py_ssize_t n_codes = 0, n_new = 0, n_known = self.words.size
        cdef uint64_t key
        cdef uint8_t kind
        with nogil:
            at = 0
            for i in range(n_texts):
                lengths[i] = -n_codes
                while at < ends[i]:
                    kind, start = classes[characters[at]], at
                    at += 1
                    if kind == SPACE:
                        continue
                    kind, key = kind & -kind, self.extended(WORD_START, characters[start])
                    while classes[characters[at]] & kind:
                        key = self.extended(key, characters[at])
                        at += 1
                    codes[n_codes] = number_of(self.words, key)
                    if codes[n_codes] == n_known + n_new:
                        spans[2 * n_new], spans[2 * n_new + 1] = start, at - start
                        n_new += 1
                    n_codes += 1
                    at += characters[at] == c" "  # the usual space, skipped with no branch
                lengths[i] += n_codes
        for i in range(n_new):
            self.spellings.append(as_text(characters + spans[2 * i], spans[2 * i + 1]))
        return (<char*>codes)[: n_codes * sizeof(int32_t)]

    cdef inline uint64_t extended(self, uint64_t key, uint32_t character) except 0 nogil:
        """The key with one more character: one byte, or three with the top bit set."""
        cdef int n_bits = 8 if character < 128 else 24
        if key >> (64 - n_bits):
            key = <uint64_t>WORD_GOES_ON << 32 | number_of(self.beginnings, key)
        return key << 8 | character if character < 128 else key << 24 | 1 << 23 | character


cdef list merge(list batches, int32_t* out):
    """Number the words by first appearance, whichever thread met them. Returns their spellings."""
    cdef Scanner scanner
    cdef bytes numbers
    cdef const int32_t* own
    cdef Py_ssize_t i, size
    cdef dict codes = {"": 0}
    for scanner, numbers in batches:
        own, size = <const int32_t*><const char*>numbers, len(numbers) // sizeof(int32_t)
        if len(batches) == 1:  # as in a live dialogue
            memcpy(out, own, len(numbers))
            return scanner.spellings
        if scanner.merged == NULL:
            scanner.merged = scanner.indices(scanner.words.size)
            memset(scanner.merged, 0, scanner.words.size * sizeof(int32_t))
        for i in range(size):
            if not scanner.merged[own[i]]:
                scanner.merged[own[i]] = codes.setdefault(scanner.spellings[own[i]], len(codes))
            out[i] = scanner.merged[own[i]]
        out += size
    return list(codes)


cdef Py_ssize_t copy_lowered(text, uint32_t* out, uint32_t* bits) except -1:
    """Returns the size in lower case. `bits` gathers those of all the characters.

    Only text outside ASCII needs Python's rules, and a new string.
    """
    cdef Py_ssize_t i, size = len(<str>text)
    cdef uint32_t own = 0
    PyUnicode_AsUCS4(text, out, size, 0)
    for i in range(size):
        own |= out[i]
        out[i] += 32 * (out[i] - <uint32_t>c"A" < 26)
    if own > 127:
        text = str.lower(text)
        size, own = len(<str>text), 0
        PyUnicode_AsUCS4(text, out, size, 0)
        for i in range(size):
            own |= out[i]
    bits[0] |= own
    return size


cdef str as_text(const uint32_t* characters, Py_ssize_t size):
    cdef int order = -1 if PY_LITTLE_ENDIAN else 1  # if unstated, U+FEFF would be taken for a mark
    return PyUnicode_DecodeUTF32(<const char*>characters, 4 * size, "surrogatepass", &order)
