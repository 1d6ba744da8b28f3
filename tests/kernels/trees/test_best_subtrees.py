from itertools import product

import numpy as np
import pytest

from dialstat import kernels, reference


def problem(seed, n_rows, n_actions, sizes=(2, 5, 9, 1)):
    rng = np.random.default_rng(seed)
    bins = np.array([rng.integers(size, size=n_rows) for size in sizes])
    splits = [(f, a, b) for f, n in enumerate(sizes) for a in range(2) for b in range(a + 1, n + 1)]
    return bins, rng.integers(-9, 10, (n_rows, n_actions)), splits


@pytest.mark.parametrize("n_actions", [1, 2, 3, 7])
@pytest.mark.parametrize("n_rows", [0, 1, 60])
def test_it_matches_the_reference_ties_and_all(n_rows, n_actions):
    given = problem(n_rows, n_rows, n_actions)
    found, expected = kernels.best_subtrees(*given), reference.best_subtrees(*given)
    for own, twin in zip(found, expected, strict=True):
        np.testing.assert_array_equal(own, twin)


@pytest.mark.parametrize("seed", range(3))
def test_the_reference_finds_the_best_of_all_trees(seed):
    bins, scores, splits = problem(seed, 25, 3, (2, 3, 4))
    inside = [(first <= bins[f]) & (bins[f] < end) for f, first, end in splits]
    best = max(
        sum(scores[leaf].sum(axis=0).max() for leaf in (a & b, a & ~b, ~a & c, ~a & ~c))
        for a, b, c in product(inside, repeat=3)
    )
    found = reference.best_subtrees(bins, scores, splits).values.sum(axis=1).max()
    assert found + scores[:, 0].sum() == best


def test_threads_do_not_change_a_bit():
    bins, scores, splits = problem(0, 20_000, 3, [8] * 12)
    one, four = (kernels.best_subtrees(bins, scores / 7, splits, n_threads=n) for n in (1, 4))
    assert all((a == b).all() for a, b in zip(one, four, strict=True))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"bins": [[0, 256]]}, "bins must lie"),
        ({"bins": [0, 1]}, "tables"),
        ({"scores": [[0, np.nan], [0, 1]]}, "finite"),
        ({"scores": [[0, 1]]}, "shape"),
        ({"splits": [[1, 0, 1]]}, "features must lie"),
        ({"splits": [[0, 2, 1]]}, "end after"),
        ({"splits": [[0, 0, 300]]}, "bins must lie"),
        ({"splits": np.empty((0, 3))}, "at least one"),
    ],
)
def test_bad_arguments(change, message):
    given = {"bins": [[0, 1]], "scores": [[0, 1], [1, 0]], "splits": [[0, 0, 1]]} | change
    with pytest.raises(ValueError, match=message):
        kernels.best_subtrees(**given)
