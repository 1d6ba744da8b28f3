"""Seeded random inputs, and comparison of results."""

import dataclasses

import numpy as np

from dialstat import kernels


def assert_same(ours, expected, tolerance=1e-10):
    """Relative to each value, or to a thousandth of the array's largest where it is smaller."""
    if dataclasses.is_dataclass(expected):
        for field in dataclasses.fields(expected):
            if field.compare:
                assert_same(getattr(ours, field.name), getattr(expected, field.name), tolerance)
        return
    if isinstance(expected, list):
        for pair in zip(ours, expected, strict=True):
            assert_same(*pair, tolerance)
        return
    scale = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    assert ours.shape == expected.shape
    np.testing.assert_allclose(ours, expected, rtol=tolerance, atol=tolerance * scale / 1000)


def distributions(rng, shape, zeros=0.0):
    weights = rng.gamma(1, size=shape) * (rng.random(shape) >= zeros)
    weights[..., 0] += weights.sum(axis=-1) == 0
    return weights / weights.sum(axis=-1, keepdims=True)


def chain(rng, n_labels, n_states, *, label_chain=False, zeros=0.0):
    labels = [distributions(rng, n_labels), distributions(rng, (n_labels, n_labels))]
    return kernels.Chain(
        distributions(rng, (n_labels, n_states), zeros),
        distributions(rng, (n_labels, n_states, n_states), zeros),
        *(labels if label_chain else []),
    )


def mixtures(rng, n_states, n_mix, n_features, *, full=False, spread=1.0):
    shape = (n_states, n_mix, n_features)
    covariances = rng.uniform(0.5, 2, shape)
    if full:
        roots = rng.normal(size=(*shape, n_features)) / np.sqrt(n_features)
        covariances = roots @ roots.swapaxes(2, 3) + 0.5 * np.eye(n_features)
    return kernels.Mixtures(
        distributions(rng, shape[:2]), spread * rng.normal(size=shape), covariances
    )


def process(rng, n_states, n_actions, branching, *, ending=0.1, n_users=None):
    """Counts of `branching` outcomes a row. Every row can end, unless `ending` is 0."""
    state, action, _ = np.indices((n_states, n_actions, branching)).reshape(3, -1)
    next_state = rng.integers(n_states, size=len(state))
    weight = rng.integers(1, 9, len(state)).astype(float)
    if ending:
        next_state[::branching], weight[::branching] = -1, weight[::branching] * ending * branching
    return kernels.TabularMDP.from_steps(
        state,
        action,
        next_state,
        rng.normal(size=len(state)),
        n_states=n_states,
        n_actions=n_actions,
        weight=weight,
        user=None if n_users is None else rng.integers(n_users, size=len(state)),
    )
