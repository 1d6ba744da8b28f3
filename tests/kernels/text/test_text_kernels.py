import pickle
import re
from collections import Counter
from itertools import combinations, pairwise

import numpy as np
import pytest
from scipy import sparse
from sklearn.linear_model import Ridge

from dialstat.kernels import text as kernels

UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
MARKS = "\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u0900-\u0963\u0981-\u0dff"
WORD = re.compile(rf"(?:[^\W\d{UNSPACED}]|[{MARKS}])+|\d+|\S")


PIECES = [
    *"abAB_09 .'\t\n\x00\x1c\xa0éİßΣςд²½٣৩क़ि่ก๓日本か😀\ud800\u0301\ufeff",
    *["no", "thank you", "internationalisation", "internationalization", "пожалуйста"],
]


def random_texts(seed, n=600):
    rng = np.random.default_rng(seed)
    return ["".join(PIECES[i] for i in rng.integers(len(PIECES), size=k % 23)) for k in range(n)]


def all_words(tokens):
    return [tokens.words(i) for i in range(len(tokens))]


def split(text):
    return WORD.findall(text.lower())


def terms_of(words):
    """Each word, after the pair that ends with it."""
    pairs = pairwise(["", *words, ""])
    return [term for before, word in pairs for term in (f"{before} {word}", word) if term]


def overlap(first, second):
    return len({*first} & {*second}) / np.sqrt(len({*first}) * len({*second}) or 1)


def measures(words, turns, n_columns):
    stride, found = len(words) // n_columns, []
    for row, turn in enumerate(turns, stride - len(turns)):
        texts, before = words[row::stride], words[row - 1 :: stride]
        for i, text in enumerate(texts):
            found += [len(text), overlap(text, before[i]) if turn else 0]
        found += [overlap(*pair) for pair in combinations(texts, 2)]
    return np.reshape(found, (len(turns), -1))


def exact_ridge(X, targets, weights, folds, variances, penalty):
    X, coef, intercept = X.toarray(), [], []
    for fold, size in enumerate(np.sqrt(variances)):
        model = Ridge(penalty).fit(X * size, targets, weights * (folds != fold))
        coef.append(np.atleast_2d(model.coef_).T * size[:, None])
        intercept.append(np.atleast_1d(model.intercept_))
    coef, intercept = np.array(coef), np.array(intercept)
    return coef, intercept, np.einsum("nd,ndt->nt", X, coef[folds]) + intercept[folds]


def test_every_character_splits_as_the_pattern_says():
    """Beside a letter and beside a digit, which tells the four classes apart."""
    planes = [*range(0xB000), *range(0xF900, 0x20100), 0xE0100, 0x10FFFF]
    texts = ["".join(f"a{chr(code)} 1{chr(code)} " for code in planes)]
    assert kernels.Tokens(texts).words(0) == split(texts[0])


@pytest.mark.parametrize("seed", range(3))
def test_words_terms_and_overlaps_match_their_definitions(seed):
    texts, rng = random_texts(seed), np.random.default_rng(seed)
    ours, words = kernels.Tokens(texts), list(map(split, texts))
    assert all_words(ours) == words
    assert ours.lengths.tolist() == list(map(len, words))
    for n_columns, first in (1, 0), (3, 0), (4, 1), (4, 7):
        turns = np.r_[first, rng.integers(3, size=len(texts) // n_columns - 1 - first)]
        expected = measures(words, turns, n_columns)
        np.testing.assert_allclose(ours.measures(turns, n_columns), expected, rtol=1e-15)

    groups, least = rng.integers(9, size=len(texts)), {"min_uses": 3, "min_groups": 3}
    uses = kernels.count_terms(ours, groups, **least)
    counts = Counter(term for text in words for term in terms_of(text))
    held = {(term, k) for text, k in zip(words, groups, strict=True) for term in terms_of(text)}
    n_groups = Counter(term for term, _ in held)
    assert uses == {term: n for term, n in counts.items() if min(n, n_groups[term]) >= 3}
    terms = sorted(uses)[seed::2]  # so some pairs are known, and their words are not
    vocabulary = pickle.loads(pickle.dumps(kernels.Vocabulary(terms)))
    columns, bounds = vocabulary.find(ours, 5, -5, n_threads=2)
    found = [[terms[k] for k in columns[start:end]] for start, end in pairwise(bounds)]
    assert found == [
        [x for x in dict.fromkeys(terms_of(text)) if x in terms] for text in words[5:-5]
    ]


def test_threads_number_the_words_alike():
    """The order of the counted terms shows the words' numbers, and breaks ties in a fit."""
    texts = [f"{text} {k % 3001}" for k, text in enumerate(random_texts(0) * 10)]
    one, two = (kernels.Tokens(texts, n_threads=n) for n in (1, 2))
    assert all_words(one) == all_words(two) == list(map(split, texts))
    first, second = (kernels.count_terms(x, range(len(texts))) for x in (one, two))
    assert list(first) == list(second)


def test_words_split_into_themselves():
    """A stream's state holds words, and is read as text."""
    words = all_words(kernels.Tokens(random_texts(0)))
    assert all_words(kernels.Tokens(map(" ".join, words))) == words


def test_nothing_gives_nothing():
    assert kernels.count_terms(kernels.Tokens([]), []) == {}
    for texts in [], ["a"]:
        columns, bounds = kernels.Vocabulary([]).find(kernels.Tokens(texts))
        assert (columns.tolist(), bounds.tolist()) == ([], [0] * (len(texts) + 1))


@pytest.mark.usefixtures("isa")
@pytest.mark.parametrize("n_targets", [1, 2, 3, 9])
def test_ridge_reaches_the_closed_form_for_any_threads(n_targets):
    rng = np.random.default_rng(n_targets)
    X = sparse.csr_array(rng.random((200, 30)) * (rng.random((200, 30)) < 0.2))
    targets = 5 + X @ rng.normal(size=(30, n_targets)) + rng.normal(size=(200, n_targets))
    given = X, targets, rng.random(200) + 0.1, rng.integers(3, size=200), rng.random((3, 30)) + 0.5
    one, two = kernels.Ridge(*given), kernels.Ridge(*given)
    for penalty in 100, 1:
        found = one.solve(penalty, tolerance=1e-12, n_threads=1)
        again = two.solve(penalty, tolerance=1e-12, n_threads=2)
        exact = exact_ridge(*given, penalty)
        for ours, same, expected in zip(found, again, exact, strict=True):
            np.testing.assert_array_equal(ours, same)
            np.testing.assert_allclose(ours, expected, atol=1e-9)


def test_a_few_passes_find_the_coefficients_as_well_as_the_predictions():
    """An input that every row holds alike must get none of the intercept's part."""
    kind = np.random.default_rng(0).random(400) < 0.3
    X = sparse.csr_array(np.column_stack([kind, ~kind, np.ones(400)]) / 2**0.5)
    given = X, 1.0 * kind[:, None], np.ones(400), np.arange(400) % 2, np.ones((2, 3))
    ridge = kernels.Ridge(*given)
    for penalty in 100, 30, 10, 3, 1:
        coef = ridge.solve(penalty, max_passes=3)[0]
    np.testing.assert_allclose(coef, exact_ridge(*given, 1)[0], atol=0.05)


@pytest.mark.parametrize("begun", [False, True])
def test_history_matches_plain_sums(begun):
    rng = np.random.default_rng(0)
    turns = np.r_[np.arange(5) + 20 * begun, 0, :12, :3]
    values, rows, before = rng.normal(size=(21, 3)), rng.permutation(21), rng.normal(size=(20, 3))
    earlier = (before[-7:], before.sum(axis=0)) if begun else ()
    ours, whole = kernels.History(values, turns, [1, 2, 8], *earlier), np.vstack([before, values])
    so_far = [whole[20 + row - turns[row] : 21 + row] for row in rows]
    for ask, summary in (ours.sums, np.sum), (ours.means, np.mean):
        expected = [[summary(x[-size:], axis=0) for size in (1, 2, 8, 99)] for x in so_far]
        np.testing.assert_allclose(ask(rows), expected, atol=1e-13)
    np.testing.assert_array_equal(ours.recent, values[-7:])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: kernels.Tokens(["a", None]), "str"),
        (lambda: kernels.Tokens(["a"]).measures([1], 1), "need 2 texts, not 1"),
        (lambda: kernels.count_terms(kernels.Tokens(["a"]), [0, 1]), "groups must have shape"),
        (lambda: kernels.History([[1]], [0], [2, 1]), "windows must ascend"),
        (lambda: kernels.History([[1]], [0], [1]).sums([1]), "rows must lie"),
        (lambda: kernels.Ridge(sparse.eye_array(1), [[1]], [1], [1], [[1]]), "folds must lie"),
        (lambda: kernels.Ridge(sparse.eye_array(1), [[np.nan]], [1], [0], [[1]]), "finite"),
    ],
)
def test_bad_arguments_are_refused(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()
