"""A chain whose start and transitions are multinomial logits of covariates."""

from dataclasses import dataclass

import numpy as np

from dialstat._core.arrays import Flags, Floats, Indices
from dialstat.hmm.chains._plain import ConstrainedChain, PlainChain
from dialstat.hmm.fitting._baum_welch import ChainPrior
from dialstat.kernels import Chain, Expectations, distributions
from dialstat.kernels.hmm import LogitChain, LogitExpectations

MOST_COEFFICIENTS = 400  # states × terms. Each state has a matrix of information of this size
# The precision of a normal prior on each coefficient, in standard units. It keeps them finite where
# a move never occurs, at about the cost in log-likelihood that smoothing has for a plain chain.
PRECISION = 0.01
LONGEST_STEP = 4.0  # of a coefficient, in standard units


@dataclass(frozen=True, kw_only=True)
class LogitPrior(ChainPrior):
    free: Flags  # (K + 1, 1 + C): the terms that may move each state's transitions, and the start

    def log_density(self, chain: Chain) -> float:
        assert isinstance(chain, LogitChain)
        return float(-PRECISION / 2 * np.vdot(chain.coefficients, chain.coefficients))

    def m_step(self, chain: Chain, counts: Expectations, learned: str) -> Chain:
        """One Newton step of each weighted logistic regression, which is all that an E-step allows.

        The chain's `start` and `transitions` become the averages over the rows.
        """
        assert isinstance(chain, LogitChain)
        assert isinstance(counts, LogitExpectations)
        n, before = chain.n_states, chain.coefficients
        free = np.tile(self.free, n)
        free[:n] &= "t" in learned
        free[n] &= "s" in learned
        gradient = (counts.gradient - PRECISION * before).reshape(free.shape) * free
        curvature = counts.information * free[:, None] * free[:, :, None]
        diagonal = np.einsum("sii->si", curvature)
        diagonal += PRECISION + 1e-12 * diagonal  # the second part outlasts rounding in huge sums
        step = np.linalg.solve(curvature, gradient[:, :, None])
        step /= np.maximum(abs(step).max(axis=1, keepdims=True) / LONGEST_STEP, 1)
        average = super().m_step(chain, counts, learned)
        return LogitChain(average.start, average.transitions, before + step.reshape(before.shape))

    def extrapolated(self, before: Chain, after: Chain, share: float) -> Chain:
        assert isinstance(before, LogitChain)
        assert isinstance(after, LogitChain)
        moved = after.coefficients + share * (after.coefficients - before.coefficients)
        return LogitChain(after.start, after.transitions, moved)

    def shortened(self, before: Chain, after: Chain) -> Chain:
        return self.extrapolated(before, after, -0.5)

    def smoothed(self, chain: Chain, counts: Expectations, rows: float) -> Chain:
        return chain

    def renumbered(self, chain: Chain, order: Indices) -> Chain:
        assert isinstance(chain, LogitChain)
        average = super().renumbered(chain, order)
        coefficients = chain.coefficients[np.ix_(np.append(order, len(order)), order)]
        return LogitChain(average.start, average.transitions, coefficients)


class CovariateChain(ConstrainedChain):
    def __init__(self, plain: PlainChain, moves_start: Flags) -> None:
        if plain.prior.start is not None or plain.prior.transitions is not None:
            raise ValueError(
                "start_prior and transition_prior are for fixed probabilities, and cannot be "
                "combined with covariates"
            )
        n, self.n_terms = plain.n_states, 1 + len(moves_start)
        if n * self.n_terms > MOST_COEFFICIENTS:
            raise ValueError(
                f"covariates: {n} states × {self.n_terms} terms are over the limit of "
                f"{MOST_COEFFICIENTS}. Each category is a term: merge some, or fit fewer states"
            )
        free = np.ones((n + 1, self.n_terms), bool)
        free[n, 1:] = moves_start
        super().__init__(plain, LogitPrior(free=free))

    def converted(self, chain: Chain) -> Chain:
        """A plain chain's probabilities become the intercepts, with no slopes yet."""
        if isinstance(chain, LogitChain):
            return chain
        table = sources(chain)
        coefficients = np.zeros((*table.shape, self.n_terms))
        coefficients[:, :, 0] = np.log(distributions(table + 1e-4))
        return LogitChain(chain.start, chain.transitions, centred(coefficients, table > 0))


def sources(chain: Chain) -> Floats:
    """The transitions, and below them the start."""
    return np.vstack([chain.transitions[0], chain.start])


def centred(coefficients: Floats, allowed: Flags) -> Floats:
    """The same logits, with a sum of 0 over the allowed states, as the prior is centred."""
    weights = allowed[:, :, None]
    mean = (coefficients * weights).sum(axis=1, keepdims=True) / weights.sum(axis=1, keepdims=True)
    return (coefficients - mean) * weights


def baselines(allowed: Flags) -> Indices:
    """What the odds are against: staying, or else the first state that is allowed."""
    n = allowed.shape[1]
    return (allowed * (1 + np.eye(n + 1, n))).argmax(axis=1)


def log_odds(chain: LogitChain) -> Floats:
    """The same logits, against the baselines."""
    allowed = sources(chain) > 0
    baseline = chain.coefficients[np.arange(len(allowed)), baselines(allowed), None]
    return (chain.coefficients - baseline) * allowed[:, :, None]
