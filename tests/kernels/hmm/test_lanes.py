"""Calls large enough to run side by side in lanes, against the way that takes a row at a time."""

import numpy as np
import pytest
import random_models as make
from random_models import assert_same

from dialstat import kernels, reference

pytestmark = pytest.mark.usefixtures("isa")
LENGTHS = {
    "equal": [25] * 203,
    "short": [1, 2, 3] * 700,
    "uneven": np.random.default_rng(0).geometric(0.02, 90),
    "one": [20_011],
    "long and short": [3, 6000, 1, 130, 257, 2500, *[9] * 40, 7000, 2],
}


def check(chain, X, **options):
    """A second label, which no row has, keeps a chain out of the lanes."""
    twice = kernels.Chain(chain.start.repeat(2, axis=0), chain.transitions.repeat(2, axis=0))
    weights = np.arange(len(options["lengths"])) % 3 + 0.5
    calls = [kernels.log_likelihood, kernels.forward, kernels.forward_backward, kernels.viterbi]
    for call in calls + [kernels.expectations] * ("mixtures" in options):
        options |= {"weights": weights} if call is kernels.expectations else {}
        ours, expected = call(chain, X, **options), call(twice, X, labels=[0] * len(X), **options)
        for name in {"starts", "transitions"} & set(dir(ours)):
            vars(expected).update({name: getattr(expected, name)[:1]})
            vars(expected).update(label_transitions=np.zeros((1, 1)))
        assert_same(ours, expected)


@pytest.mark.parametrize(
    ("shape", "n_states"), [*zip([*LENGTHS] * 2, [2, 3, 4, 9, 13, 7, 1, 3, 4, 2], strict=True)]
)
def test_any_lengths(shape, n_states):
    rng, lengths = np.random.default_rng(n_states), LENGTHS[shape]
    mixtures = make.mixtures(rng, n_states, 1 + n_states % 2, 3, full=n_states == 4)
    X = rng.normal(size=(sum(lengths), 3))
    X[::701, 1] = np.nan
    chain = make.chain(rng, 1, n_states)
    check(chain, X, lengths=lengths, mixtures=mixtures)
    check(chain, mixtures.log_density(X), lengths=lengths)


@pytest.mark.parametrize("shape", ["equal", "uneven"])
def test_chains_with_zeros(shape):
    rng, lengths = np.random.default_rng(0), LENGTHS[shape]
    onward = np.eye(6) + np.eye(6, k=1)
    left_to_right = kernels.Chain(np.eye(6)[0], onward / onward.sum(axis=1, keepdims=True))
    X, mixtures = rng.normal(size=(sum(lengths), 3)), make.mixtures(rng, 6, 2, 3, spread=12)
    for chain in [left_to_right, make.chain(rng, 1, 6, zeros=0.7)]:
        check(chain, X, lengths=lengths, mixtures=mixtures)


@pytest.mark.parametrize("leaving", [0.3, 0.05, 1e-4, 0])
def test_a_chain_that_forgets_slowly_or_never(leaving):
    rng = np.random.default_rng(0)
    chain = kernels.Chain([0.9, 0.1], [[1 - leaving, leaving], [leaving, 1 - leaving]])
    check(chain, 0.05 * rng.normal(size=(40_000, 2)), lengths=[40_000])


def test_one_stretch_of_rows_that_leaves_the_past_in_doubt():
    densities = 20 * np.random.default_rng(0).normal(size=(40_000, 2))
    densities[17_000:23_000] = 0
    check(kernels.Chain([0.5, 0.5], [[0.999, 0.001], [0.002, 0.998]]), densities, lengths=[40_000])


def test_counts_and_categories():
    rng = np.random.default_rng(0)
    tables = [make.distributions(rng, (5, size)) for size in (2, 7)]
    X = np.column_stack([rng.integers([2, 7], size=(1600, 2)), rng.poisson(3, 1600)])
    categories, counts = kernels.Categoricals(tables), kernels.Poissons(rng.gamma(3, size=(5, 1)))
    for emissions, rows in [(categories, X[:, :2]), (kernels.Product([categories, counts]), X)]:
        arguments = make.chain(rng, 1, 5), np.where(rng.random(rows.shape) < 0.01, np.nan, rows)
        options = {"lengths": [50] * 32, "mixtures": emissions}
        expected = reference.expectations(*arguments, **options)
        assert_same(kernels.expectations(*arguments, **options), expected)


def test_trouble_in_a_lane_is_named():
    chain, densities = kernels.Chain([0.5, 0.5], np.full((2, 2), 0.5)), np.zeros((4000, 2))
    densities[3015] = -np.inf
    assert np.isinf(kernels.log_likelihood(chain, densities, lengths=[10] * 400)).argmax() == 301
    for function in [kernels.forward_backward, kernels.viterbi]:
        with pytest.raises(ValueError, match=r"sequence 301 .* is impossible"):
            function(chain, densities, lengths=[10] * 400)
    densities[2500, 1] = np.nan
    with pytest.raises(ValueError, match="nan in row 2500, column 1"):
        kernels.log_likelihood(chain, densities)
