"""The references against brute force and closed forms."""

import itertools

import numpy as np
import pytest
import random_models as make
from scipy import integrate, stats

from dialstat import kernels, reference


def every_path(chain, densities, labels):
    """The probability of each (label, state) path, as an array with two axes a step."""
    n_steps, shape = len(densities), chain.start.shape
    joint = np.zeros(shape * n_steps)
    for path in itertools.product(np.ndindex(shape), repeat=n_steps):
        if any(given not in (-1, label) for given, (label, _) in zip(labels, path, strict=False)):
            continue
        chance = chain.start[path[0]] * np.exp(
            sum(densities[t, s] for t, (_, s) in enumerate(path))
        )
        for (_, i), (label, j) in itertools.pairwise(path):
            chance *= chain.transitions[label, i, j]
        if chain.label_start is not None:
            chance *= chain.label_start[path[0][0]]
            chance *= np.prod(
                [chain.label_transitions[a[0], b[0]] for a, b in itertools.pairwise(path)]
            )
        joint[sum(path, ())] = chance
    return joint


def marginal(joint, *axes):
    return np.einsum(joint, range(joint.ndim), axes) / joint.sum()


@pytest.mark.parametrize("labels", [[1, 0, 0, 1], [-1, -1, -1, -1], [-1, 1, -1, 0]])
@pytest.mark.parametrize("zeros", [0, 0.3])
def test_recursions(labels, zeros):
    rng = np.random.default_rng(0)
    hidden = min(labels) < 0
    chain, X = make.chain(rng, 2, 3, label_chain=hidden, zeros=zeros), rng.normal(size=(4, 3))
    joint = every_path(chain, X, labels)
    prefixes = [every_path(chain, X[: t + 1], labels) for t in range(4)]

    def close(found, expected):
        np.testing.assert_allclose(found, expected, rtol=1e-12)

    smoothed = reference.forward_backward(chain, X, labels=labels)
    close(smoothed.log_likelihood, [np.log(joint.sum())])
    close(smoothed.states, [marginal(joint, 2 * t + 1) for t in range(4)])
    close(smoothed.starts, marginal(joint, 0, 1))
    close(smoothed.transitions, sum(marginal(joint, t, t - 1, t + 1) for t in (2, 4, 6)))
    close(
        reference.forward(chain, X, labels=labels).states,
        [marginal(p, p.ndim - 1) for p in prefixes],
    )
    path = reference.viterbi(chain, X, labels=labels)
    close(path.log_probability, [np.log(joint.max())])
    assert joint[tuple(np.column_stack([path.labels, path.states]).ravel())] == joint.max()
    if hidden:
        close(smoothed.label_transitions, sum(marginal(joint, t, t + 2) for t in (0, 2, 4)))
        close(
            reference.smooth_labels(chain, X, labels=labels).labels,
            [marginal(joint, 2 * t) for t in range(4)],
        )
        close(
            reference.filter_labels(chain, X, labels=labels).labels,
            [marginal(p, p.ndim - 2) for p in prefixes],
        )
    else:
        messages = reference.log_messages(chain, X, labels=labels)
        close(np.exp(messages.log_alpha), [marginal(p, p.ndim - 1) * p.sum() for p in prefixes])
        close(np.exp(messages.log_alpha + messages.log_beta), smoothed.states * joint.sum())


@pytest.mark.parametrize("full", [False, True])
def test_mixtures_with_a_missing_value_by_integration(full):
    mixtures = make.mixtures(np.random.default_rng(1), 1, 2, 2, full=full)
    grid = np.column_stack([np.full(4001, 0.7), np.linspace(-20, 20, 4001)])
    parts = [
        weight * stats.multivariate_normal(mean, covariance).pdf(grid)
        for weight, mean, covariance in zip(
            mixtures.weights[0], mixtures.means[0], mixtures.covariances[0], strict=True
        )
    ]
    assert np.exp(reference.gmm_log_density(mixtures, grid))[:, 0] == pytest.approx(sum(parts))
    density = integrate.trapezoid(sum(parts), dx=0.01)
    assert np.exp(reference.gmm_log_density(mixtures, [[0.7, np.nan]])) == pytest.approx(density)
    moments = reference.gmm_statistics(mixtures, [[0.7, np.nan]], [[3]])
    for m, part in enumerate(parts):
        weight, z = 3 * 0.01 * part / density, grid - mixtures.means[0, m]
        assert moments.count[0, m] == pytest.approx(weight.sum())
        assert moments.first[0, m] == pytest.approx(weight @ z)
        assert moments.second[0, m] == pytest.approx((weight * z.T) @ z if full else weight @ z**2)


@pytest.mark.parametrize("seed", range(40))
@pytest.mark.parametrize("discount", [0.8, 1])
def test_the_optimal_policy_beats_every_other(seed, discount):
    rng = np.random.default_rng(seed)
    transitions = make.distributions(rng, (2, 5, 5), 0.6)
    transitions[:, 4] = 0
    rewards = -rng.choice([0, 0, 1.0], (2, 5, 5))
    rewards[:, :, 4] = rng.normal(size=(2, 5))
    transitions[1, :4, 4] += 0.1
    transitions[1, :4] /= 1.1
    model = kernels.TabularMDP.from_matrices(transitions, rewards)
    values = []
    for policy in itertools.product(range(2), repeat=5):
        step = discount * transitions[policy, range(5)]
        total = (transitions * rewards).sum(axis=2)[policy, range(5)]
        for _ in range(30):  # the sum of the first 2 ** 30 rewards
            total, step = total + step @ total, step @ step
        values.append(total)
        if total.min() > -1e5:
            assert reference.evaluate_policy(model, policy, discount=discount) == pytest.approx(
                total, abs=1e-6
            )
    best = reference.solve_mdp(model, discount=discount).values
    assert best == pytest.approx(np.max(values, axis=0), abs=1e-6)
