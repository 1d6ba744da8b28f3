"""A small ensemble of one-layer networks that gives calibrated class probabilities.

scikit-learn's MLPClassifier can neither stop on held-out dialogues nor share strength between
neighbouring ratings, and takes twice as long for one network as this does for all five.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dialstat._core.arrays import Floats, Indices
from dialstat.kernels.text import History
from dialstat.quality.encoding._history import BLOCK, blocks, levels
from dialstat.quality.encoding._threads import in_threads

_HIDDEN = 16
_BATCH = 128
_LEARNING_RATE = 0.01
_WEIGHT_DECAY = 10.0  # the precision of the weights' Gaussian prior
_MAX_STEPS = 3000
_CHECK_EVERY = 50
_PATIENCE = 2
_MAX_CHECKED = 4000  # held-out rows of each member
_PATH_STEPS = 16

Array = NDArray[Any]


@dataclass(frozen=True, eq=False)
class Network:
    """Rectified hidden units beside a linear model, under a softmax.

    Of ``inputs @ weights + bias``, the first H columns are the hidden units before they are
    rectified. The last C are added to ``hidden @ output`` to give the classes' logits.
    """

    weights: Array  # (D, H + C)
    bias: Array  # (H + C,)
    output: Array  # (H, C)

    def probabilities(self, inputs: Floats) -> Floats:
        return self._forward(self.weights.T @ inputs.T)[1].T

    def of_history(self, history: History, rows: Indices) -> Floats:
        """The probabilities from these rows' means, which are never all stored."""
        if len(rows) <= BLOCK:
            return self.probabilities(levels(history, rows))
        return np.vstack(in_threads(partial(self.of_history, history), [*blocks(rows)], len(rows)))

    def mean_slopes(self, inputs: Floats, values: Floats) -> Floats:
        """The gradient of the expected value, averaged along the line from 0 to each input.

        Times the inputs, these are the integrated gradients, by the midpoint rule.
        """
        sums, n_hidden = self.weights.T @ inputs.T, len(self.output)
        slopes = np.zeros_like(sums)
        for fraction in (np.arange(_PATH_STEPS) + 0.5) / _PATH_STEPS:
            hidden, chances = self._forward(fraction * sums)
            by_logit = chances * (values[:, None] - values @ chances)
            slopes[:n_hidden] += self.output @ by_logit * (hidden > 0)
            slopes[n_hidden:] += by_logit
        return slopes.T @ self.weights.T / _PATH_STEPS

    def _forward(self, sums: Floats) -> tuple[Floats, Floats]:
        """The hidden units and the probabilities, a column a row of input. It overwrites `sums`."""
        sums += self.bias[:, None]
        hidden, odds = sums[: len(self.output)], sums[len(self.output) :]
        odds += self.output.T @ np.maximum(hidden, 0, out=hidden)
        odds = np.exp(odds - np.maximum.reduce(odds))
        return hidden, odds / np.add.reduce(odds)


def mean_network(members: list[Network]) -> Network:
    """One network whose logits are the members' mean."""
    hidden = len(members[0].output)
    weights, bias = (
        np.concatenate([*part[..., :hidden], part[..., hidden:].mean(axis=0)], axis=-1)
        for part in (np.array([m.weights for m in members]), np.array([m.bias for m in members]))
    )
    return Network(weights, bias, np.vstack([m.output for m in members]) / len(members))


def fit_networks(
    inputs: Array,
    targets: Floats,
    weights: Floats,
    folds: Array,
    n_folds: int,
    basis: Floats,
    rng: np.random.Generator,
) -> tuple[list[Network], Floats]:
    """Train a network without each fold until held-out likelihood stops rising.

    `targets` are distributions over the classes, and the logits are combinations of the rows of
    `basis`. Also returns held-out probabilities of a sample of the rows, drawn by weight.
    """
    ensemble = _Ensemble(inputs, weights @ targets, n_folds, basis, rng)
    checked = [
        next(_draws(folds == k, weights, min((folds == k).sum(), _MAX_CHECKED), rng))
        for k in range(n_folds)
    ]
    held_out = [inputs[rows].astype(np.float64) for rows in checked]
    truth = targets[np.concatenate(checked)]
    targets, least, waited = targets.astype(np.float32), np.inf, 0
    trained = [folds != k if (folds != k).any() else folds == k for k in range(n_folds)]
    batches = [_draws(kept, weights, _CHECK_EVERY * _BATCH, rng) for kept in trained]
    while waited < _PATIENCE and ensemble.steps < _MAX_STEPS:
        drawn = [rng.permutation(next(draws)) for draws in batches]
        for rows in np.reshape(drawn, (n_folds, -1, _BATCH)).swapaxes(0, 1):
            ensemble.step(inputs.take(rows, axis=0), targets.take(rows, axis=0))
        members = list(map(Network, *(x.astype(np.float64) for x in ensemble.averaged())))
        found = np.vstack(list(map(Network.probabilities, members, held_out)))
        loss = -(truth * np.log(found + 1e-30)).sum() / len(truth)
        waited += 1
        if loss < least - 1e-4:
            least, waited, best, probabilities = loss, 0, members, found
    return best, probabilities


def _draws(kept: Array, weights: Floats, size: int, rng: np.random.Generator) -> Iterator[Array]:
    """Systematic samples by weight: with equal ones, every row about equally often."""
    rows = rng.permutation(np.flatnonzero(kept))
    ends = np.cumsum(weights[rows])
    while True:
        points = (np.arange(size) + rng.random()) * ends[-1:] / size if size else []
        yield rows[np.searchsorted(ends[:-1], points)]


class _Ensemble:
    """Networks trained side by side with Adam, in single precision."""

    def __init__(
        self, inputs: Array, counts: Floats, size: int, basis: Floats, rng: np.random.Generator
    ) -> None:
        self.steps = 0
        self._basis = basis.astype(np.float32)
        self._log_prior = np.log(counts + 0.5, dtype=np.float32)
        width = _HIDDEN + len(basis)
        weights, bias = np.zeros((size, inputs.shape[1], width)), np.zeros((size, 1, width))
        length = np.sqrt(1 + np.vdot(inputs, inputs) / len(inputs))
        weights[..., :_HIDDEN] = rng.normal(0, 1 / length, (size, inputs.shape[1], _HIDDEN))
        bias[..., :_HIDDEN] = rng.normal(0, 0.5, (size, 1, _HIDDEN))
        output = np.zeros((size, _HIDDEN, len(basis)))
        # Each in one flat array: the values, their gradients, Adam's moments, and the running mean.
        parts = weights, bias, output
        self._flat = np.zeros((5, sum(part.size for part in parts)), np.float32)
        self._flat[[0, -1]] = np.concatenate(parts, axis=None)
        ends = np.cumsum([part.size for part in parts[:-1]])
        self._values, self._gradients, self._means = (
            [x.reshape(part.shape) for x, part in zip(np.split(flat, ends), parts, strict=True)]
            for flat in (self._flat[0], self._flat[1], self._flat[-1])
        )
        decays = np.repeat([_WEIGHT_DECAY, 0, _WEIGHT_DECAY], [part.size for part in parts])
        self._decays = (decays / counts.sum()).astype(np.float32)

    def step(self, inputs: Array, targets: Array) -> None:
        """With a row in each column, the reductions and slices below run over long stretches."""
        weights, bias, output = self._values
        sums = weights.mT @ inputs.mT
        sums += bias.mT
        hidden = np.maximum(sums[:, :_HIDDEN], 0)
        odds = self._basis.T @ (output.mT @ hidden + sums[:, _HIDDEN:]) + self._log_prior[:, None]
        odds = np.exp(odds - odds.max(axis=1, keepdims=True))
        error = self._basis / _BATCH @ (odds / odds.sum(axis=1, keepdims=True) - targets.mT)
        back = np.concatenate([output @ error * (hidden > 0), error], axis=1)
        np.matmul(inputs.mT, back.mT, out=self._gradients[0])
        back.sum(axis=2, out=self._gradients[1][:, 0])
        np.matmul(hidden, error.mT, out=self._gradients[2])
        self.steps += 1
        value, gradient, first, second, mean = self._flat
        gradient += self._decays * value
        first += 0.1 * (gradient - first)
        second += 0.01 * (gradient * gradient - second)
        unbiased = (1 - 0.99**self.steps) ** 0.5
        value -= _LEARNING_RATE * unbiased * first / (np.sqrt(second) + 1e-6 * unbiased)
        mean += (value - mean) * max(0.02, 1 / self.steps)

    def averaged(self) -> tuple[Array, Array, Array]:
        """The fields of each member's `Network`."""
        weights, bias, output = self._means
        weights, bias = (
            np.concatenate([part[..., :_HIDDEN], part[..., _HIDDEN:] @ self._basis], axis=-1)
            for part in (weights, bias)
        )
        bias[..., _HIDDEN:] += self._log_prior
        return weights, bias[:, 0], output @ self._basis
