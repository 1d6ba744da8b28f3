"""A chain that starts in its stationary distribution, as one does that began long before."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.special import xlogy

from dialstat._core.arrays import Floats
from dialstat.hmm.chains._plain import ConstrainedChain, PlainChain
from dialstat.hmm.fitting._baum_welch import ChainPrior
from dialstat.hmm.prediction._forecast import stationary
from dialstat.kernels import Chain, Expectations, distributions

MOST_STEPS, MOST_HALVINGS, ENOUGH = 20, 20, 1e-5  # of one M-step


@dataclass(frozen=True)
class StationaryPrior(ChainPrior):
    def m_step(self, chain: Chain, counts: Expectations, learned: str) -> Chain:
        """There is no closed form, as the starts count for the transitions too.

        So each row is set in proportion to itself times its gradient, or moved part of the way.
        """
        starts, steps = counts.starts[0], counts.transitions[0]
        steps = steps if self.transitions is None else steps + self.transitions

        def objective(chain: Chain) -> float:
            table = chain.transitions[0]
            return xlogy(steps * (table > 0), table).sum() + xlogy(starts, chain.start[0]).sum()

        for _ in range(MOST_STEPS if "t" in learned else 0):
            table, before = chain.transitions[0], objective(chain)
            pull = start_gradient(chain, starts)
            aim = distributions(steps + table * (pull - pull.min(axis=1, keepdims=True)), table)
            for share in 0.5 ** np.arange(MOST_HALVINGS):
                moved = from_stationary(share * aim + (1 - share) * table)
                if (gain := objective(moved) - before) >= 0:
                    chain = moved
                    break
            if not gain > ENOUGH:
                break
        return chain

    def extrapolated(self, before: Chain, after: Chain, share: float) -> Chain:
        return from_stationary(super().extrapolated(before, after, share).transitions[0])

    def smoothed(self, chain: Chain, counts: Expectations, rows: float) -> Chain:
        return from_stationary(super().smoothed(chain, counts, rows).transitions[0])


class StationaryChain(ConstrainedChain):
    def __init__(self, plain: PlainChain) -> None:
        if plain.prior.start is not None:
            raise ValueError("start_prior cannot be combined with stationary=True")
        if connected_components(plain.allowed[1], connection="strong")[0] > 1:
            raise ValueError("stationary=True needs a topology in which every state can recur")
        super().__init__(plain, StationaryPrior(transitions=plain.prior.transitions))

    def converted(self, chain: Chain) -> Chain:
        return from_stationary(chain.transitions[0])

    def upgraded(self, chain: Chain) -> Chain:
        """A state that the plain chain only ever leaves could otherwise start no sequence."""
        return from_stationary(distributions(chain.transitions[0] + 1e-4, chain.transitions[0]))


def from_stationary(transitions: Floats) -> Chain:
    uniform = np.full(len(transitions), 1 / len(transitions))
    return Chain(distributions(stationary(Chain(uniform, transitions))), transitions)


def start_gradient(chain: Chain, starts: Floats) -> Floats:
    """Of the starts' log-likelihood by the transitions: dπ = π dA (I - A + 1π)⁻¹."""
    shares = chain.start[0]
    system = np.eye(len(shares)) - chain.transitions[0] + shares
    return np.outer(shares, np.linalg.lstsq(system, starts / shares)[0])
