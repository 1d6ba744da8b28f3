"""The largest share of turns at which a log can show, exactly, that a policy gains."""

from dataclasses import dataclass, replace
from html import escape

import pandas as pd

from dialstat._core.formatting import bracket
from dialstat.mdp.evaluation import Candidate, Evaluator
from dialstat.mdp.evaluation._interval import Interval
from dialstat.mdp.evaluation._weights import variance_growth
from dialstat.mdp.evaluation.methods import doubly_robust

SHARES = (0.01, 0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.75, 1.0)
MOST_GROWTH = 1.5  # of the variance, along a dialogue


@dataclass(frozen=True, eq=False, repr=False)
class Rollout:
    """A step toward a policy, as `PolicyModel.rollout` returns it.

    Attributes
    ----------
    share : float
        The share of turns at which the policy would act, at random. Where the log gave each
        dialogue or user one action, it is a share of those.
    gain : Interval
        What a dialogue would gain at that share, over the logged policy.
    gains : dict of Interval
        The same by share, from the first that was tried to the largest that is exact. Each holds
        on its own.
    unit : str
        What the share is of: "turn", "dialogue" or "user".
    """

    share: float
    gain: Interval
    gains: dict[float, Interval]
    unit: str

    @property
    def certified(self) -> bool:
        """Whether the step is shown to gain. If not, the log gives no reason to take it."""
        return self.gain.low > 0

    @property
    def verdict(self) -> str:
        """The finding, in a sentence or two."""
        step = f"At {self.share:.0%} of {self.unit}s"
        found = f"the gain is {bracket(self.gain)} a dialogue"
        if self.certified:
            rest = " That says nothing of using it at all of them." * (self.share < 1)
            return f"{step}, the policy is better: {found}.{rest}"
        verdict = "worse" if self.gain.high < 0 else "not shown to be better"
        return f"{step}, the policy is {verdict}: {found}. No step is certified."

    def to_frame(self) -> pd.DataFrame:
        """The gain against the share, as a table.

        Returns
        -------
        DataFrame
            A row for each `share`: the gain's estimate, low and high, and whether it is `chosen`.
        """
        rows = [(k, x.estimate, x.low, x.high, k == self.share) for k, x in self.gains.items()]
        return pd.DataFrame(rows, columns=["share", "estimate", "low", "high", "chosen"])

    def __repr__(self) -> str:
        return "\n".join([self.verdict, *self.gain.remarks])

    def _repr_html_(self) -> str:
        lines = "".join(f"<p>{escape(line)}</p>" for line in repr(self).splitlines())
        return lines + self.to_frame().to_html(index=False)


def rollout(evaluator: Evaluator, policy: Candidate, level: float, draws: int) -> Rollout:
    """The propensities alone fix the first share, and which ones are exact.

    Larger ones are taken in order, for as long as the gain that they are sure of rises. So whether
    any step is certified is a single test, at the first share.
    """
    evaluator.require_users(doubly_robust.LEAST_USERS)
    data, discount = evaluator.data.decisions, evaluator.discount
    supported = evaluator.targets([policy])

    def is_exact(share: float) -> bool:
        partly = [(model, [replace(target, share=share)]) for model, (target,) in supported]
        return doubly_robust.is_exact(evaluator, partly)

    def is_cheap(share: float) -> bool:
        ratios = (replace(x, share=share).ratios(data, model) for model, (x,) in supported)
        return all(variance_growth(data, ratio, discount) <= MOST_GROWTH for ratio in ratios)

    first = next((x for x in reversed(SHARES) if is_cheap(x) and is_exact(x)), SHARES[0])
    gains: dict[float, Interval] = {}
    for share in SHARES[SHARES.index(first) :]:
        if gains and not is_exact(share):
            break
        pair = replace(policy, share=share), Candidate(None)
        gains[share] = evaluator.interval("robust", level, draws, *pair)
    chosen = first
    for share, gain in gains.items():
        if gain.low <= 0 or gain.low < gains[chosen].low:
            break
        chosen = share
    return Rollout(chosen, gains[chosen], gains, evaluator.data.assigned)
