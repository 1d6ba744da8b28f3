"""A chain with covariates is one with a label for each row, whose kernels have their own tests."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax

from dialstat import kernels
from dialstat.kernels.hmm import LogitChain

LENGTHS = [300, 1, 1, 2, 255, 7]


def problem(n_states, one_way, lengths=LENGTHS):
    """One-way chains need logarithms."""
    rng, n_rows = np.random.default_rng(n_states), sum(lengths)
    allowed = np.ones((n_states + 1, n_states))
    if one_way:
        allowed[:-1] = np.triu(allowed[:-1])
    typical = kernels.distributions(allowed, allowed)
    coefficients = rng.normal(size=(n_states + 1, n_states, 3))
    chain = LogitChain(typical[-1], typical[:-1], coefficients, rng.normal(size=(n_rows, 2)))
    shape = n_states, 1, 2
    mixtures = kernels.Mixtures(np.ones(shape[:2]), 3 * rng.normal(size=shape), np.ones(shape))
    return chain, 3 * rng.normal(size=(n_rows, 2)), {"mixtures": mixtures, "lengths": lengths}


def terms(chain):
    return np.insert(chain.covariates, 0, 1, axis=1)


def labelled(chain):
    allowed = np.vstack([chain.transitions[0], chain.start]) > 0
    logits = np.einsum("ijp,tp->tij", chain.coefficients, terms(chain))
    tables = softmax(np.where(allowed, logits, -np.inf), axis=2)
    return kernels.Chain(tables[:, -1], tables[:, :-1])


each_chain = pytest.mark.parametrize(
    ("n_states", "one_way"), [(1, False), (2, False), (3, True), (5, False), (9, False), (9, True)]
)


@each_chain
def test_every_recursion_matches_that_of_a_label_a_row(n_states, one_way):
    chain, X, options = problem(n_states, one_way)
    twin, theirs = labelled(chain), options | {"labels": np.arange(len(X))}
    assert_allclose(chain.probabilities()[:, :-1], twin.transitions, atol=1e-14)
    for name, fields in {
        "forward": ["log_likelihood", "states"],
        "forward_backward": ["log_likelihood", "states"],
        "log_messages": ["log_alpha", "log_beta"],
        "viterbi": ["log_probability", "states"],
    }.items():
        found = getattr(kernels, name)(chain, X, **options)
        expected = getattr(kernels, name)(twin, X, **theirs)
        for field in fields:
            assert_allclose(getattr(found, field), getattr(expected, field), rtol=1e-9, atol=1e-9)
    live = kernels.Filter(chain, options["mixtures"])
    beliefs = [live.update(x, z) for x, z in zip(X[:20], chain.covariates, strict=False)]
    assert_allclose(beliefs, kernels.forward(chain, X, **options).states[:20], atol=1e-12)


@each_chain
def test_the_e_step_sums_a_logistic_regressions_gradient_and_information(n_states, one_way):
    chain, X, options = problem(n_states, one_way)
    options["weights"] = np.array([1, 2, 0.5, 3, 0.1, 1])
    twin, z = labelled(chain), terms(chain)
    found = kernels.expectations(chain, X, **options)
    each = kernels.expectations(twin, X, labels=np.arange(len(X)), **options)
    moves = np.concatenate([each.transitions, each.starts[:, None]], axis=1)
    chances, leaving = chain.probabilities(), moves.sum(axis=2, keepdims=True)
    spread = chances[..., None] * (np.eye(n_states) - chances[:, :, None]) * leaving[..., None]
    information = np.einsum("tijk,ta,tb->ijakb", spread, z, z)
    assert_allclose(found.transitions[0], moves.sum(axis=0)[:-1], atol=1e-8)
    assert_allclose(found.starts[0], moves.sum(axis=0)[-1], atol=1e-8)
    assert_allclose(found.moments.first, each.moments.first, atol=1e-7)
    assert_allclose(
        found.gradient, np.einsum("tij,ta->ija", moves - leaving * chances, z), atol=1e-8
    )
    assert_allclose(found.information, information.reshape(found.information.shape), atol=1e-8)


def test_drawn_paths_follow_the_posterior():
    chain, X, options = problem(3, False, [6, 1, 5])
    paths = kernels.sample_paths(chain, X / 9, 40_000, rng=0, **options)
    expected = kernels.forward_backward(chain, X / 9, **options).states
    # Five standard errors at the most.
    assert_allclose((paths[:, :, None] == np.arange(3)).mean(axis=0), expected, atol=0.0125)


def test_threads_change_no_bit():
    chain, X, options = problem(3, False, [50] * 1000)
    one, two = (kernels.expectations(chain, X, n_threads=n, **options) for n in (1, 2))
    assert_array_equal(one.gradient, two.gradient)
    assert_array_equal(one.information, two.information)


def test_logits_past_the_range_of_a_probability():
    chain = LogitChain([0.5, 0.5], np.full((2, 2), 0.5), [[[0, 0], [0, 1]]] * 3, [[-2e3], [-3e3]])
    assert kernels.log_likelihood(chain, [[-np.inf, 0]] * 2) == pytest.approx([-5e3])


def test_covariates_must_match_the_rows():
    chain, X, options = problem(2, False)
    for wrong in chain.given(None), chain.given(chain.covariates[1:]):
        with pytest.raises(ValueError, match="covariates for the 566 rows"):
            kernels.viterbi(wrong, X, **options)
    for values in np.zeros((566, 3)), np.full((566, 2), np.nan):
        with pytest.raises(ValueError, match="covariates"):
            chain.given(values)
