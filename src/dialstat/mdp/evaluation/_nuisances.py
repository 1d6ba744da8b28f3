"""The first stage: the nuisance models of one evaluation."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from dialstat._core.arrays import Flags
from dialstat._core.errors import Option, OptionError
from dialstat.mdp._experience import Experience
from dialstat.mdp.evaluation import _scores, _weights
from dialstat.mdp.evaluation._targets import NoOverlap, Target, with_support
from dialstat.mdp.log._transitions import Transitions
from dialstat.mdp.nuisances._outcome import OutcomeModel, prognostic_score
from dialstat.mdp.nuisances._propensity import MOST_AMBIGUOUS, Logging, Propensities, logging_of

_NAME_THE_CONTEXT = (
    ". Give those that were known before the action as ",
    Option("context", [...]),
    ", or if there are none, ",
    Option("no_context", python="context=[]"),
)
_NO_SPREAD = "Every logged reward is the same, so the log cannot show how large a rarer one is."

# The policies that are judged, under each model of the logging policy.
Supported = list[tuple[Propensities, list[Target]]]


class Learners(NamedTuple):
    """scikit-learn estimators in place of the defaults."""

    propensity_model: Any = None
    outcome_model: Any = None


@dataclass(frozen=True, eq=False)
class Nuisances:
    """They are fitted to the whole `experience`, and serve the `data` of the users who `judge`."""

    experience: Experience
    data: Transitions
    judges: Flags | None
    discount: float
    learners: Learners
    rng: np.random.Generator

    def __post_init__(self) -> None:
        needs = ("predict_proba", "predict")
        for (name, learner), method in zip(self.learners._asdict().items(), needs, strict=True):
            if learner is not None and not (hasattr(learner, "fit") and hasattr(learner, method)):
                raise TypeError(f"{name} must be a scikit-learn estimator with {method}")
            if learner is not None and self.experience.source is None:
                raise ValueError(f"{name} needs the log, which this model lacks")

    @cached_property
    def decisions(self) -> Transitions:
        """The steps at which an action was assigned, each with all that it was kept for."""
        data = self.data
        if not data.has_arms:
            return data
        if data.cut_off.any():
            weights = _weights.importance_weights(data, data.steps.weight)
            seen = _weights.shares_of_the_value(data, weights, self.discount).mean()
            if seen < 1 - _weights.MOST_LACKING or _weights.unseen_ends(data, self.discount) > 1:
                raise NoOverlap(
                    f"the log cannot judge the policy: {1 - seen:.0%} of dialogues were cut off "
                    "where no other went on. To compare what was earned until then, do not say "
                    "which ones ended"
                )
        return data.decisions.paying(_scores.completed_returns(data, self.discount))

    @cached_property
    def logging(self) -> Logging:
        whole, learner = self.experience, self.learners.propensity_model
        if learner is None or whole.source is None:
            found = whole.logging
        else:
            data, log = whole.data.decisions, whole.source.log
            found = logging_of(data, whole.states, whole.actions, log, learner, self.rng)
        if self._judges_decisions is None:
            return found
        return replace(found, models=[model.at(self._judges_decisions) for model in found.models])

    @cached_property
    def outcomes(self) -> OutcomeModel:
        whole, learner = self.experience, self.learners.outcome_model
        if learner is None:
            score = whole.prognosis(self.discount)
        else:
            data = whole.data.with_returns(self.discount)
            score = prognostic_score(data, self.discount, whole.context, learner, self.rng)
        if score is not None and self._judges_decisions is not None:
            score = score[self._judges_decisions]
        return OutcomeModel.of(self.decisions, self.discount, score)

    @cached_property
    def judged(self) -> Experience:
        """The experience of the users who judge."""
        whole = self.experience
        if self.judges is None:
            return whole
        return Experience(self.data, whole.states, whole.actions, None, self.logging)

    @property
    def _judges_decisions(self) -> Flags | None:
        return None if self.judges is None else self.judges[self.experience.data.decisions.users]

    @property
    def causes(self) -> tuple[str, ...]:
        """What the logged actions surely depended on, besides the state."""
        model = self.logging.models[0]
        return (
            ("the propensities given",)
            if model.given and model.chances is not None
            else model.causes
        )

    @property
    def notes(self) -> tuple[str, ...]:
        names = self._ambiguous
        widened = (
            f"Widened, as {names} may be a cause or a consequence of the action: name the context."
        )
        return (_NO_SPREAD,) * self._has_no_spread + (widened,) * bool(names)

    @property
    def _has_no_spread(self) -> bool:
        data, reward = self.data, self.data.steps.reward
        return not (np.ptp(reward) or (reward[0] and np.ptp(data.turns[data.last])))

    @property
    def _ambiguous(self) -> str:
        return ", ".join(map(repr, self.logging.ambiguous[:8]))

    def supported(self, targets: list[Target]) -> Supported:
        """The targets under each model of the logging policy, which must all support them."""
        if len(self.logging.ambiguous) > MOST_AMBIGUOUS:
            raise OptionError(
                f"the columns {self._ambiguous} go with the action, each as its cause or its "
                "consequence",
                *_NAME_THE_CONTEXT,
            )
        found, data, states = [], self.data.decisions, self.experience.states
        for model in self.logging.models:
            try:
                each = [with_support(t, data, states, model, self.discount) for t in targets]
            except NoOverlap:
                if not model.assumed:
                    raise
                raise OptionError(
                    f"the column {', '.join(map(repr, model.assumed))} all but decides the action, "
                    "or follows from it. If it came first, the log cannot judge the policy",
                    *_NAME_THE_CONTEXT,
                ) from None
            found.append((model, each))
        return found
