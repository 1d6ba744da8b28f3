"""The result of `recommend`."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from html import escape
from typing import Any, NamedTuple

import pandas as pd

from dialstat._core.errors import OptionError
from dialstat.mdp.decisions._ab_results import Contrast
from dialstat.mdp.decisions._rollout import Rollout
from dialstat.mdp.decisions._sample_size import SampleSize
from dialstat.mdp.evaluation import Candidate, Evaluator
from dialstat.mdp.evaluation._interval import Interval
from dialstat.mdp.policy._model import PolicyModel
from dialstat.mdp.report._words import (
    DESPITE,
    about,
    cautions,
    change,
    finds,
    notes,
    percent,
)

_COLUMNS = ["metric", "segment", "users", "old_mean", "difference", "low", "high", "verdict"]
_LOG = "log the probability that each action had (its propensity)"


class Judged(NamedTuple):
    """What was asked and found, for the page. `result` names the reward."""

    evaluator: Evaluator
    pair: Sequence[Candidate]
    policy: Any
    over: Any
    result: Hashable
    by: Hashable | None
    level: float
    checks: list[Contrast]


@dataclass(frozen=True, eq=False, repr=False)
class Recommendation:
    """What to do with a policy, as `recommend` returns it. Printing it says so in words.

    Attributes
    ----------
    model : PolicyModel
        The model, on a log that knows the `metrics` for results and `by` for context.
    share : float
        The share of turns that the verdict, `gain` and guardrails are about. Where the log gave
        each dialogue or user one action, it is a share of those.
    gain : Interval or None
        What a dialogue would gain at that share. None if the log cannot judge that.
    whole : Interval or None
        The same for the whole switch.
    refusal : ValueError or None
        Why the log cannot judge the whole switch.
    rollout : Rollout or None
        Where the whole switch is undecided or cannot be judged, the step that the log allows.
    experiment : SampleSize or None
        In the same cases, the A/B test of the whole switch that would settle it.
    """

    model: PolicyModel
    share: float
    gain: Interval | None
    whole: Interval | None
    refusal: ValueError | None
    rollout: Rollout | None
    experiment: SampleSize | None
    _judged: Judged

    @property
    def decision(self) -> str:
        """By the reward alone: "switch", "roll out", "test", "keep" or "cannot judge"."""
        if self.gain is None:
            return "cannot judge"
        if self.gain.low > 0:
            return "switch" if self.share == 1 else "roll out"
        return "keep" if self.gain.high < 0 or self._changes_nothing else "test"

    @property
    def verdict(self) -> str:
        """The finding, in a sentence."""
        where = f" at {self._part}" * (self.share < 1)
        if self.gain is None:
            return f"This log cannot show whether the policy is better{where}."
        if self._changes_nothing:
            return "The policy does just what the old system does, wherever the log went."
        word = {"keep": "worse", "test": "not shown to be better or worse"}.get(self.decision)
        return f"The policy is {word or 'better'}{where}: {change(self._judged.result, self.gain)}."

    @property
    def cautions(self) -> list[str]:
        """For a policy that gains, the guardrails that move and the segments that lose."""
        judged, gains = self._judged, self.decision in ("switch", "roll out")
        return cautions(judged.checks, judged.result, judged.by) if gains else []

    @property
    def next_steps(self) -> list[str]:
        """What to do, a sentence or two each, the most pressing first."""
        decision, step = self.decision, self.rollout
        if decision in ("switch", "roll out"):
            return self._turning_on()
        if self.whole and self.whole.low > 0:
            return [f"Do not use it at {self._part}. The log shows a gain for the whole switch."]
        if decision == "keep" or (self.whole and self.whole.high < 0):
            return ["Do not switch. Keep the old system."]
        found = [f"Do not switch yet. {self._test()}"]
        if decision == "cannot judge" and isinstance(self.refusal, OptionError):
            found = [
                "Do not switch yet. Name the columns that were known before each action (the "
                "context), or say that there are none, and judge it again. That needs no new data."
            ]
        if decision == "cannot judge":
            found.append(
                "For a log that can judge any policy, let the system pick its action at random in "
                f"a share of turns, such as 10%, and {_LOG}."
            )
        if step and step.certified:
            found.append(f"The log does show a gain at {percent(step.share)} of {step.unit}s.")
        return found

    @property
    def notes(self) -> list[str]:
        """What qualifies the guardrails and segments, and why any is unknown."""
        return notes(self._judged.checks)

    def to_frame(self) -> pd.DataFrame:
        """The guardrails and segments as a table.

        Returns
        -------
        DataFrame
            A row for each `metric` and `segment`, but for the reward in all dialogues: the `users`;
            the `old_mean`; the policy's `difference` from that at `share`, from `low` to `high`;
            and the `verdict`, "higher", "lower", "undecided" or "unknown".
        """
        rows = [x.record() | {"old_mean": x.control_mean} for x in self._judged.checks]
        return pd.DataFrame(rows, columns=_COLUMNS)

    def __repr__(self) -> str:
        return "\n".join([self.verdict, *self.cautions, *self.next_steps])

    def _repr_html_(self) -> str:
        lines = "".join(f"<p>{escape(line)}</p>" for line in repr(self).splitlines())
        return lines + self.to_frame().to_html(index=False) * bool(self._judged.checks)

    @property
    def _changes_nothing(self) -> bool:
        data = self._judged.evaluator.data
        new, old = (data.logged if x.matrix is None else x.matrix for x in self._judged.pair)
        return (
            self.gain is not None and not self.gain.width and not (new - old)[data.visits > 0].any()
        )

    @property
    def _part(self) -> str:
        return f"{percent(self.share)} of {self._judged.evaluator.data.assigned}s"

    def _turning_on(self) -> list[str]:
        assert self.gain is not None
        opening = f"{DESPITE}, turn" if self.cautions else "Turn"
        where = "everywhere" if self.share == 1 else f"at {self._part}, chosen at random"
        if self.share == 1 and not self.gain.exact:
            where = "for all but a random group of users"
        found = [f"{opening} the policy on {where}, and {_LOG}."]
        if not self.gain.exact:
            found.append(
                "The gain is extrapolated. Confirm it by an A/B test against users who stay on the "
                "old system."
            )
        if self.share == 1:
            found.append("Go on trying other actions at random now and then, to learn from them.")
        elif self.whole and self.whole.high < 0:
            found.append("Go no further: the whole switch is worse.")
        elif not (self.whole and self.whole.low > 0):
            found.append(f"Whether to use it everywhere is still open. {self._test()}")
        return found

    def _test(self) -> str:
        test = "Run an A/B test of the policy against the old system"
        if (size := self.experiment) is None:
            return f"{test}. This log cannot say how large it must be."
        return f"{test}, with {about(size.per_arm)} users in each group. " + finds(
            abs(size.effect), self._judged.result
        )
