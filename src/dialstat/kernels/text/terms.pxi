# Count and find terms: words, and pairs of neighbouring words.
# A pair is spelled with a space. The empty word marks both ends of a text, so " no" opens one.

from dialstat._core.checks import shaped

from libc.string cimport memmove


cdef struct TermCount:
    Py_ssize_t n_uses
    int32_t n_groups, last_group  # counted from 1
    int32_t first, second  # of a pair


cdef inline uint64_t pair_key(int32_t first, int32_t second) noexcept nogil:
    return <uint64_t>(first + 1) << 32 | <uint64_t>second


cdef inline void note(TermCount* term, int32_t group) noexcept nogil:
    term.n_uses += 1
    term.n_groups += term.last_group != group
    term.last_group = group


def count_terms(Tokens tokens not None, groups, *, min_uses=1, min_groups=1):
    """Count the words and the pairs of neighbouring words.

    Parameters
    ----------
    tokens : Tokens
        The texts.
    groups : (texts,) int
        A code from 0 for each text's group, such as its dialogue.
    min_uses, min_groups : int
        Leave out a term that is used less often, or in fewer groups.

    Returns
    -------
    dict
        Each term's number of uses. A pair has a space, and the empty word marks a text's ends.

    Examples
    --------
    >>> from dialstat.kernels.text import Tokens
    >>> count_terms(Tokens(["no no", "No!"]), [0, 1], min_groups=2)
    {'no': 3, ' no': 2}
    """
    cdef const Py_ssize_t[::1] group = indices("groups", groups, 2**31 - 2)
    shaped("groups", group.base, (tokens.n_texts,))
    cdef const Py_ssize_t[::1] order = np.argsort(group.base, kind="stable")
    cdef Py_ssize_t least = count("min_uses", min_uses), fewest = count("min_groups", min_groups)
    cdef Py_ssize_t i, k, n_words = len(tokens.spellings)
    # Every pair may be new, but only the pages in use take memory.
    n_counts = n_words + tokens.bounds[tokens.n_texts] + tokens.n_texts
    cdef uint8_t[::1] memory = np.zeros(n_counts * sizeof(TermCount), np.uint8)
    cdef TermCount* counts = <TermCount*>&memory[0]
    cdef TermCount* pair
    cdef Numbering pairs = Numbering()
    cdef int32_t before, word
    with nogil:
        for i in range(tokens.n_texts):
            i, before = order[i], 0
            for k in range(tokens.bounds[i], tokens.bounds[i + 1] + 1):
                word = tokens.codes[k] if k < tokens.bounds[i + 1] else 0
                pair = &counts[n_words + number_of(pairs, pair_key(before, word))]
                pair.first, pair.second, before = before, word, word
                note(pair, group[i] + 1)
                note(&counts[word], group[i] + 1)
    spellings, found = tokens.spellings, {}
    for i in range(1, n_words + pairs.size):
        if counts[i].n_uses >= least and counts[i].n_groups >= fewest:
            if i < n_words:
                found[spellings[i]] = counts[i].n_uses
            else:
                term = f"{spellings[counts[i].first]} {spellings[counts[i].second]}"
                found[term] = counts[i].n_uses
    return found


@cython.final
cdef class Vocabulary:
    """Terms, ready to be found in texts.

    Parameters
    ----------
    terms : iterable of str
        Distinct words and pairs, spelled as `count_terms` spells them.
    """

    cdef tuple terms
    cdef dict codes  # of the words in any term
    cdef Numbering pairs  # renumbered by their places among the terms
    cdef int32_t[::1] word_term  # by code; len(terms) for none

    def __cinit__(self, terms):
        cdef Py_ssize_t place
        cdef int32_t first, second
        self.terms, self.codes, self.pairs = tuple(terms), {"": 0}, Numbering()
        self.word_term = np.full(2 * len(self.terms) + 2, len(self.terms), np.int32)
        for place, term in enumerate(self.terms):
            word, space, next_word = str.partition(term, " ")
            first = self.codes.setdefault(word, len(self.codes))
            if space:
                second = self.codes.setdefault(next_word, len(self.codes))
                number_of(self.pairs, pair_key(first, second))
                slot_of(self.pairs, pair_key(first, second)).number = place
            elif first:
                self.word_term[first] = place

    def __len__(self):
        return len(self.terms)

    def __reduce__(self):
        return Vocabulary, (self.terms,)

    def find(self, Tokens tokens not None, start=0, stop=None, *, n_threads=None):
        """The terms that each text holds, once each, in the order in which they end.

        Parameters
        ----------
        tokens : Tokens
            The texts.
        start, stop : int, optional
            Take only this slice of them.
        n_threads : int, optional
            By default OMP_NUM_THREADS, or every core.

        Returns
        -------
        columns, bounds : ndarray
            Text i holds the terms at the places ``columns[bounds[i]:bounds[i + 1]]``.
        """
        cdef Py_ssize_t i, code, first, last, chunk, low, high
        first, last, _ = slice(start, stop).indices(tokens.n_texts)
        cdef Py_ssize_t n_texts = max(last - first, 0)
        cdef Buffers memory = Buffers()
        cdef int32_t* own = memory.indices(len(tokens.spellings))
        unknown = len(self.codes)
        low, high = tokens.bounds[first], tokens.bounds[first + n_texts]
        if high - low > 16 * len(tokens.spellings):  # quicker than to see which words are used
            for i in range(len(tokens.spellings)):
                own[i] = self.codes.get(tokens.spellings[i], unknown)
        else:
            memset(own, 0, len(tokens.spellings) * sizeof(int32_t))
            for i in range(low, high):
                code = tokens.codes[i]
                if not own[code]:
                    own[code] = self.codes.get(tokens.spellings[code], unknown)
        cdef Py_ssize_t most = capacity(tokens, first, n_texts)
        cdef Py_ssize_t n_chunks = chunk_count(8.0 * most, n_texts)
        columns, bounds = np.empty(most, np.int32), np.zeros(n_texts + 1, np.intp)
        cdef int32_t[::1] found = columns
        cdef Py_ssize_t[::1] sizes = bounds

        def make_worker():
            cdef Finder worker = Finder(self, tokens)
            worker.own, worker.found, worker.sizes = own, &found[0], &sizes[1]
            worker.first, worker.n_texts, worker.n_chunks = first, n_texts, n_chunks
            return worker

        run(make_worker, n_chunks, 8.0 * most, n_threads)
        for chunk in range(n_chunks):  # close the gaps between the chunks
            low, high = chunk * n_texts // n_chunks, (chunk + 1) * n_texts // n_chunks
            for i in range(low, high):
                sizes[i + 1] += sizes[i]
            i = capacity(tokens, first, low)
            memmove(&found[sizes[low]], &found[i], (sizes[high] - sizes[low]) * sizeof(int32_t))
        return columns[: sizes[n_texts]], bounds


cdef inline Py_ssize_t capacity(Tokens tokens, Py_ssize_t first, Py_ssize_t n) noexcept nogil:
    """The most terms that n texts can hold, from the text `first` on."""
    return 2 * (tokens.bounds[first + n] - tokens.bounds[first] + n)


@cython.final
@cython.internal
cdef class Finder(Worker):
    cdef Vocabulary vocabulary
    cdef Tokens tokens
    cdef const int32_t* own  # the vocabulary's code for each of the tokens' codes
    cdef int32_t* found
    cdef Py_ssize_t* sizes
    cdef uint8_t* new  # whether the present text has yet to show each of its terms
    cdef Py_ssize_t first, n_texts, n_chunks
    cdef int32_t none

    def __init__(self, Vocabulary vocabulary, Tokens tokens):
        self.vocabulary, self.tokens, self.none = vocabulary, tokens, len(vocabulary.terms)
        self.new = <uint8_t*>self.reserve(self.none + 1)

    cdef int work(self, Py_ssize_t chunk) noexcept nogil:
        cdef Py_ssize_t i, start = chunk * self.n_texts // self.n_chunks
        cdef int32_t* out = self.found + capacity(self.tokens, self.first, start)
        for i in range(start, (chunk + 1) * self.n_texts // self.n_chunks):
            self.sizes[i] = self.find(self.first + i, out)
            out += self.sizes[i]
        return 0

    cdef inline Py_ssize_t find(self, Py_ssize_t text, int32_t* out) noexcept nogil:
        """Looking up comes first and alone, so that the waits for memory overlap."""
        cdef const int32_t* codes = self.tokens.codes + self.tokens.bounds[text]
        cdef Py_ssize_t k, n_found = 0, n = self.tokens.bounds[text + 1] - self.tokens.bounds[text]
        cdef uint8_t* new = self.new
        cdef int32_t word, term, before = 0, none = self.none
        cdef Slot* slot
        for k in range(n + 1):
            word = self.own[codes[k]] if k < n else 0
            slot, before = slot_of(self.vocabulary.pairs, pair_key(before, word)), word
            out[2 * k] = slot.number if slot.key else none
            out[2 * k + 1] = self.vocabulary.word_term[word]
        for k in range(2 * n + 2):
            new[out[k]] = 1
        new[none] = 0
        for k in range(2 * n + 2):
            out[n_found] = term = out[k]
            n_found += new[term]
            new[term] = 0
        return n_found
