import pickle

import numpy as np
import pytest
import random_models as make
from random_models import assert_same
from scipy import stats

from dialstat import kernels, reference

pytestmark = pytest.mark.usefixtures("isa")
FAMILIES = ["student", "poisson", "negative_binomial", "categorical", "product"]


def family(name, rng, n_states, n_rows):
    """Random emissions, and rows for them."""
    d = int(rng.choice([1, 2, 9]))
    if name == "product":
        names = rng.permutation(["gaussian", *FAMILIES[:-1]])
        parts, rows = zip(*(family(each, rng, n_states, n_rows) for each in names), strict=True)
        return kernels.Product(parts), np.hstack(rows)
    if name == "poisson":
        extra = rng.random((n_states, d)) * rng.integers(2, size=d)
        counts = rng.poisson(rng.choice([0.5, 4, 260], d), (n_rows, d))
        return kernels.Poissons(counts.mean(axis=0) + rng.gamma(1, size=extra.shape), extra), counts
    if name == "negative_binomial":
        means, sizes = rng.choice([0.5, 4, 130, 900], d), rng.lognormal(0, 2, (n_states, d))
        counts = rng.negative_binomial(3, 3 / (3 + means), (n_rows, d))
        return kernels.NegativeBinomials(means * rng.gamma(9, 1 / 9, sizes.shape), sizes), counts
    if name == "categorical":
        sizes = rng.integers(1, 12, d)
        tables = [make.distributions(rng, (n_states, size)) for size in sizes]
        return kernels.Categoricals(tables), rng.integers(sizes, size=(n_rows, d))
    found = make.mixtures(rng, n_states, 2, d, full=rng.random() < 0.5)
    if name == "student":
        found = kernels.Students(found.means[:, 0], found.covariances[:, 0], rng.uniform(1, 9))
    return found, rng.standard_t(3, (n_rows, d))


@pytest.mark.parametrize(("n_states", "missing"), [(1, 0), (3, 0), (5, 0.2), (9, 0), (17, 0.02)])
@pytest.mark.parametrize("name", FAMILIES)
def test_every_family_agrees_with_its_twin(name, n_states, missing):
    rng = np.random.default_rng(n_states)
    lengths = [1, 30 if missing else 280, 7]
    emissions, X = family(name, rng, n_states, sum(lengths))
    X = np.where(rng.random(X.shape) < missing, np.nan, X)
    chain = make.chain(rng, 1, n_states, zeros=0.5 * (n_states == 9))
    options = {"lengths": lengths, "mixtures": pickle.loads(pickle.dumps(emissions))}
    expected = reference.expectations(chain, X, **options)
    assert_same(kernels.expectations(chain, X, **options), expected, 1e-9)
    assert_same(kernels.viterbi(chain, X, **options), reference.viterbi(chain, X, **options))
    apart = kernels.forward_backward(chain, emissions.log_density(X), lengths=lengths)
    assert_same(emissions.statistics(X, apart.states), expected.moments, 1e-9)


@pytest.mark.parametrize("zeros", [0, 0.6])
@pytest.mark.parametrize("label_chain", [False, True])
def test_weights_on_sequences(label_chain, zeros):
    rng = np.random.default_rng(0)
    chain = make.chain(rng, 2, 9, label_chain=label_chain, zeros=zeros)
    X, labels = rng.normal(size=(1250, 2)), rng.integers(-label_chain, 2, 1250)
    options = {
        "mixtures": make.mixtures(rng, 9, 2, 2, spread=1 + 30 * zeros),
        "lengths": [1, 1200, 40, 9],
        "labels": labels,
        "weights": [2, 300, 0, 0.1],
    }
    expected = reference.expectations(chain, X, **options)
    assert_same(kernels.expectations(chain, X, **options), expected, 1e-8)


def test_a_path_is_sampled_through_a_state_that_underflows():
    chain, densities = kernels.Chain([0.5, 0.5], np.eye(2)), [[0, -1000], [0, 0], [-np.inf, 0]]
    assert kernels.sample_paths(chain, densities, 2, rng=0).tolist() == [[1, 1, 1]] * 2


@pytest.mark.parametrize("zeros", [0, 0.3])
def test_sampled_paths_follow_the_posterior(zeros):
    rng = np.random.default_rng(0)
    chain, densities = make.chain(rng, 1, 3, zeros=zeros), rng.normal(size=(7, 3))
    paths = kernels.sample_paths(chain, densities, 20_000, lengths=[5, 2], rng=0)
    assert (paths == reference.sample_paths(chain, densities, 20_000, lengths=[5, 2], rng=0)).all()
    exact, visits = kernels.forward_backward(chain, densities, lengths=[5, 2]), np.eye(3)[paths]
    assert visits.mean(axis=0) == pytest.approx(exact.states, abs=0.015)
    before, after = visits[:, [0, 1, 2, 3, 5]], visits[:, [1, 2, 3, 4, 6]]
    steps = np.einsum("dti,dtj->ij", before, after) / 20_000
    assert steps == pytest.approx(exact.transitions[0], abs=0.03)


@pytest.mark.parametrize("value", [-1, 0.5, 2**31, 1e13, np.inf])
@pytest.mark.parametrize(("column", "rule"), [(0, "counts must be"), (1, "from 0 to 1,")])
@pytest.mark.parametrize(
    "counts", [kernels.Poissons([[1]]), kernels.NegativeBinomials([[1]], [[1]])]
)
def test_a_value_outside_a_familys_support_is_named(counts, column, rule, value):
    emissions = kernels.Product([counts, kernels.Categoricals([[[0.5, 0.5]]])])
    X = np.ones((300, 2))
    X[290, column] = value * (1e9 if value == 2**31 and column == 0 else 1)
    with pytest.raises(ValueError, match=f"in row 290, column {column}: .*{rule}"):
        emissions.log_density(X)


@pytest.mark.parametrize("size", [1e-6, 0.3, 2, 500, 1e6])
def test_negative_binomials_are_scipys_on_both_sides_of_their_table(size):
    counts, means = np.r_[:300, 5000, 10**6][:, None], np.array([0.01, 20, 4000])
    found = kernels.NegativeBinomials(means[:, None], [[size]] * 3).log_density(counts)
    expected = stats.nbinom.logpmf(counts, size, size / (size + means))
    np.testing.assert_allclose(found, expected, rtol=1e-8, atol=1e-8)


def test_many_categorical_features_do_not_underflow():
    rng = np.random.default_rng(0)
    emissions = kernels.Categoricals([make.distributions(rng, (3, 40)) for _ in range(300)])
    chain, X = make.chain(rng, 1, 3), rng.integers(40, size=(9, 300))
    expected = reference.forward_backward(chain, X, mixtures=emissions)
    assert_same(kernels.forward_backward(chain, X, mixtures=emissions), expected)


def test_what_cannot_happen_has_no_probability():
    counts = kernels.Poissons([[0], [3]], [[0], [1]]).log_density([[0], [2], [np.nan]])
    assert counts.tolist() == [[0, 0], [-np.inf, -np.inf], [0, 0]]
    counts = kernels.NegativeBinomials([[0]], [[2]]).log_density([[0], [2], [500], [np.nan]])
    assert counts.ravel().tolist() == [0, -np.inf, -np.inf, 0]
    assert kernels.Categoricals([[[1, 0]]]).log_density([[0], [1]]).tolist() == [[0], [-np.inf]]


def test_variance_floors_ignore_outliers_and_keep_a_grids_probabilities_under_1():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(0, 3, 5000), rng.integers(4, size=5000) / 2])
    X[:50, 0] = 1e9
    floors = kernels.variance_floors(X, 0.01)
    assert floors[0] == pytest.approx(0.01 * 3**2, rel=0.3)
    assert 0.5 / np.sqrt(2 * np.pi * floors[1]) == pytest.approx(1)


def test_variance_floors_of_columns_without_a_spread():
    flags = np.arange(1000) % 20 == 0
    X = np.column_stack([flags, np.full(1000, 7.0), np.full(1000, np.nan)])
    assert kernels.variance_floors(X, 0.01) == pytest.approx([1 / (2 * np.pi), 0.49, 0.01])
    assert kernels.variance_floors(X, 0.01, grids=False)[0] == pytest.approx(0.01 * flags.var())
