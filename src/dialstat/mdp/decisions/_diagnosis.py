"""Whether to believe a gain: the methods side by side, and the checks of what they assume."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from html import escape

import numpy as np
import pandas as pd

from dialstat._core.formatting import bracket
from dialstat.kernels import UnboundedError
from dialstat.mdp.decisions._rollout import Rollout, rollout
from dialstat.mdp.decisions._sample_size import SampleSize, users_to_show
from dialstat.mdp.evaluation import Candidate, Evaluator, NoOverlap, Target, markov_tests
from dialstat.mdp.evaluation._interval import MARKOV_SIGNIFICANCE, Interval, p_value
from dialstat.mdp.evaluation.methods import crossfit
from dialstat.mdp.learning._advantages import advantages_of
from dialstat.mdp.log._columns import repeats_an_outcome

METHODS = ("robust", "doubly_robust", "crossfit", "dirichlet")
POWER = 2.8 / 1.96  # the gain, in half-widths, that an interval finds four times in five


@dataclass(frozen=True, eq=False, repr=False)
class Diagnosis:
    """What `PolicyModel.diagnose` found. Printing it gives a summary in words.

    Attributes
    ----------
    gains : dict of Interval
        The gain by each method that could judge it.
    refusals : dict of str
        For each other method, why it gave no interval.
    history : DataFrame
        For each part of a dialogue's past, the `p_value` of its not predicting the Markov model's
        errors, corrected for the number of parts, and the share of their variance `explained`.
    logging_causes : list of str
        What the logged actions are associated with, besides the state. Empty if they look random.
    effective_sample_size : float
        How many turns under the policy itself would tell as much as the log does.
    choices : DataFrame
        For each state and action: its `count`, whether it is `chosen`, and its `margin` over the
        policy's action in observed returns, with that margin's `standard_error`.
    users_needed : int or None
        About how many users in all would settle an undecided gain, were the estimate true. None if
        it is decided, or if the estimate is too near 0, or within what is assumed, to say.
    only_length : bool
        Whether the gain is just a change in the dialogues' length.
    n_users, n_turns : int
        The size of the log.
    design : str
        How the actions were assigned, in words.
    rollout : Rollout or None
        Where the whole switch is undecided or cannot be judged, the step that the log allows.
    experiment : SampleSize or None
        In the same cases, the A/B test of the whole switch that would settle it.
    """

    gains: dict[str, Interval]
    refusals: dict[str, str]
    history: pd.DataFrame
    logging_causes: list[str]
    effective_sample_size: float
    choices: pd.DataFrame
    users_needed: int | None
    only_length: bool
    n_users: int
    n_turns: int
    design: str
    rollout: Rollout | None = None
    experiment: SampleSize | None = None

    def to_frame(self) -> pd.DataFrame:
        """The gains as a table.

        Returns
        -------
        DataFrame
            A row for each method: the gain's estimate, low and high.
        """
        rows = pd.concat(gain.to_frame() for gain in self.gains.values())
        return rows.set_axis(pd.Index(self.gains, name="method")).drop(columns=["level", "method"])

    @property
    def thinnest(self) -> pd.DataFrame:
        """The policy's own choices, those with the fewest logged turns first."""
        own = self.choices[self.choices["chosen"]].sort_values("count", kind="stable")
        return own.drop(columns=["chosen", "margin", "standard_error"])

    @property
    def findings(self) -> list[str]:
        """The checks, a sentence or two each."""
        robust = self.gains.get("robust")
        thin = self.thinnest.head(3).to_dict("records")
        places = [
            f"{row.pop('action')!r} ({row.pop('count'):,} turns{f' in {row}' if row else ''})"
            for row in thin
        ]
        return [
            self._verdict(),
            *([robust.basis] if robust else []),
            *([self.rollout.verdict] if self.rollout else []),
            *(
                [f"In an A/B test of the whole switch, {self.experiment}."]
                if self.experiment
                else []
            ),
            self._markov(),
            f"Besides the state, the logged actions vary with {', '.join(self.logging_causes[:4])}."
            if self.logging_causes
            else f"The logged actions look random, given the state. They were {self.design}.",
            f"The {self.n_turns:,} logged turns tell as much as {self.effective_sample_size:,.0f} "
            f"under this policy would. Its least logged choices are {', '.join(places)}.",
            *["The gain is only a change in the length of dialogues."] * self.only_length,
            *(robust.notes if robust else ()),
        ]

    def _verdict(self) -> str:
        if (gain := self.gains.get("robust")) is None:
            return f"No verdict: {self.refusals['robust']}."
        if gain.low > 0 or gain.high < 0:
            return f"The policy is {'better' if gain.low > 0 else 'worse'}."
        if self.users_needed is None and gain.assumed:
            return "Undecided. More of the same log may never settle it."
        if self.users_needed is None:
            return "Undecided. The estimate is too near 0 to say how many users would settle it."
        return (
            f"Undecided. About {self.users_needed:,} users, not {self.n_users:,}, would settle it."
        )

    def _markov(self) -> str:
        found = self.history[self.history["p_value"] < MARKOV_SIGNIFICANCE].head(3)
        if found.empty:
            return "History does not predict the Markov model's errors, as far as the log shows."
        parts = ", ".join(f"{part} ({p_value(p)})" for part, p in found["p_value"].items())
        return f"The state is not Markov: the model's errors are predicted by {parts}."

    def __repr__(self) -> str:
        level = next(iter(self.gains.values())).level
        shown = {name: bracket(gain) for name, gain in self.gains.items()}
        rows = [f"  {name:14} {shown.get(name, 'cannot judge')}" for name in METHODS]
        return "\n".join([f"Gain, with {100 * level:g}% intervals", *rows, *self.findings])

    def _repr_html_(self) -> str:
        findings = "".join(f"<li>{escape(finding)}</li>" for finding in self.findings)
        choices = self.choices.to_html(index=False, max_rows=40)
        return f"{self.to_frame().to_html()}<ul>{findings}</ul>{choices}"


def diagnose(
    evaluator: Evaluator, pair: Sequence[Candidate], level: float, draws: int
) -> Diagnosis:
    data, gains, refusals = evaluator.data, {}, {}
    history_tests = markov_tests(evaluator.experience, evaluator.discount).copy()
    evaluator.require_users(crossfit.LEAST_USERS)
    for method in METHODS:
        try:
            gains[method] = evaluator.beside_markov(method, level, draws, *pair)
        except ValueError as error:
            refusals[method] = str(error)
    if not gains:
        raise ValueError(refusals["robust"])
    return Diagnosis(
        gains,
        refusals,
        history_tests,
        [*map(str, evaluator.nuisances.logging.ambiguous), *evaluator.nuisances.causes],
        _effective_size(evaluator, pair[0]),
        _choices(evaluator, pair[0]),
        _users_needed(gains.get("robust"), data.n_users or 0),
        only_length(evaluator, pair, gains, level, draws),
        data.n_users or 0,
        len(data.turns),
        source.log.design
        if (source := evaluator.experience.source)
        else f"assigned by {data.assigned}",
        *next_steps(evaluator, pair, gains.get("robust"), level, draws),
    )


def next_steps(
    evaluator: Evaluator, pair: Sequence[Candidate], gain: Interval | None, level: float, draws: int
) -> tuple[Rollout | None, SampleSize | None]:
    """The test is sized for the estimated change or, if that is slight, for a third of its bound.

    An extrapolation can be wild, so that is never more than the step alone would lead one to hope.
    """
    step = experiment = None
    if (gain and not gain.undecided) or pair[0].matrix is None or pair[1].matrix is not None:
        return step, experiment
    with suppress(ValueError):  # the log cannot judge even a share
        step = rollout(evaluator, pair[0], level, draws)
    effects = [max(abs(gain.estimate), gain.high / 3)] if gain else []
    if step and step.share < 1 and step.gain.high > 0:
        effects.append(max(step.gain.low, step.gain.high / 3, -step.gain.low / 3) / step.share)
    if effect := min(effects, default=0):
        with suppress(ValueError):  # the returns have no spread, or cannot move so far
            experiment = users_to_show(evaluator, float(f"{effect:.2g}"), level)
    return step if step and step.share < 1 else None, experiment


def _effective_size(evaluator: Evaluator, candidate: Candidate) -> float:
    """Kish's, of the importance ratios of the decisions, times the turns that each stood for."""
    data = evaluator.data.decisions
    ratio = Target(candidate.matrix).ratios(data, evaluator.nuisances.logging.models[0])
    return float(
        ratio.sum() ** 2 / max((ratio**2).sum(), 1e-300) * len(evaluator.data.turns) / len(ratio)
    )


def _choices(evaluator: Evaluator, candidate: Candidate) -> pd.DataFrame:
    data, policy = evaluator.experience.data, evaluator.within_the_log(candidate)
    advantage, variance = advantages_of(evaluator.experience, evaluator.discount).observed()
    margin = advantage - (policy * advantage).sum(axis=1, keepdims=True)
    variance = variance * (data.counts > 0)
    variance = variance * (1 - 2 * policy) + (policy**2 * variance).sum(axis=1, keepdims=True)
    state, action = np.nonzero(data.counts)
    return evaluator.states.to_frame(
        state,
        action=evaluator.experience.actions[action],
        count=data.counts[state, action].astype(np.int64),
        chosen=policy[state, action] > 0,
        margin=margin[state, action],
        standard_error=np.sqrt(np.maximum(variance[state, action], 0)),
    )


def _users_needed(gain: Interval | None, n_users: int) -> int | None:
    if gain is None or not gain.undecided:
        return None
    reach = gain.estimate - gain.low if gain.estimate > 0 else gain.high - gain.estimate
    lasting = (gain.assumed or 0) ** 2  # the share of the variance that no more users would remove
    room = (gain.estimate / reach) ** 2 - lasting
    if room < 1 / 30**2:
        return None
    return int(float(f"{n_users * POWER**2 * (1 - lasting) / room:.2g}"))


def only_length(
    evaluator: Evaluator,
    pair: Sequence[Candidate],
    gains: dict[str, Interval],
    level: float,
    draws: int,
) -> bool:
    """Whether most of a gain would remain if every turn, and every end, paid the log's average."""
    method = next((m for m in ("robust", "crossfit") if m in gains and gains[m].low > 0), None)
    data = evaluator.data
    steps, turn = data.steps, data.turns
    if method is None or data.longest == 1:
        return False
    kind = (steps.next_state < 0) * (not repeats_an_outcome(steps.reward, turn))
    flat = (np.bincount(kind, steps.reward) / np.maximum(np.bincount(kind), 1)).take(kind)
    same, candidates = evaluator.on(data.paying(flat), np.arange(steps.n_states), pair)
    with suppress(NoOverlap, UnboundedError):
        from_length = same.interval(method, level, draws, *candidates)
        return bool(from_length.low > 0 and from_length.estimate > 0.75 * gains[method].estimate)
    return False
