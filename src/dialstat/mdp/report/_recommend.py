"""From a policy to what to do with it."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

from dialstat._core.arrays import Seed
from dialstat._core.checks import real
from dialstat._core.errors import Option, OptionError
from dialstat.mdp._experience import Experience
from dialstat.mdp.decisions._diagnosis import next_steps
from dialstat.mdp.evaluation import Candidate, Evaluator, TooLittleData
from dialstat.mdp.evaluation._interval import Interval, check_level
from dialstat.mdp.log._columns import column_names
from dialstat.mdp.log._states import Features
from dialstat.mdp.policy._model import PolicyModel
from dialstat.mdp.report._guardrails import guardrails
from dialstat.mdp.report._recommendation import Judged, Recommendation


def recommend(
    model: PolicyModel,
    *,
    metrics: Features = (),
    by: Hashable | None = None,
    share: float | None = None,
    policy: Any = None,
    over: Any = "logged",
    level: float = 0.95,
    draws: int = 1000,
    rng: Seed = None,
    n_threads: int | None = None,
) -> Recommendation:
    """Say whether to switch to a policy, roll it out in part, test it, or keep the old one.

    It goes by the robust `gain` of the whole switch. Where that is undecided or unknown, it tries
    the step of `rollout`, and sizes the A/B test that would settle the rest.

    Parameters
    ----------
    model : PolicyModel
        Learned from a log.
    metrics : column names, optional
        Guardrails, as for `ab_test`. They are judged at the recommended share. One that has a
        single value for each dialogue is not discounted.
    by : column name, optional
        Also judge the policy within each value of this column, as for `ab_test`.
    share : float, optional
        Judge this share of turns, in place of the one that the log would choose.
    policy, over : object, optional
        The policy to judge and the one to beat, as for `PolicyModel.gain`.
    level : float, default 0.95
        The gain holds at this level. So, apart from it, do all guardrails and segments together.
    draws : int, default 1000
        The number of random draws behind each interval.
    rng : int or Generator, optional
        The seed of the draws.
    n_threads : int, optional
        The most threads to use. The result does not depend on it.

    Returns
    -------
    Recommendation
        Print it, or pass it to `html_report`.

    Examples
    --------
    >>> from dialstat import mdp
    >>> frame = pd.DataFrame({"action": ["old", "new"] * 200, "reward": [0, 1, 1, 1] * 100})
    >>> mdp.recommend(mdp.improve(mdp.Log(frame, dialogue=None), [], discount=1)).decision
    'switch'
    """
    if not isinstance(model, PolicyModel):
        raise TypeError(f"model must be a PolicyModel, got {type(model).__name__}")
    if model._data.turn is None:
        raise ValueError("a recommendation needs a log's dialogues, and the model has only counts")
    check_level(level, draws)
    if share is not None and not real("share", share, 0, 1) > 0:
        raise ValueError("share must be above 0, such as 0.2 for a fifth of turns")
    metrics = column_names(metrics, "metrics")
    if metrics or by is not None:
        model = _told(model, metrics, by, policy)
    evaluator, pair = model._evaluator([policy, over], (), rng, n_threads)
    source = evaluator.experience.source
    result = source.log._result_name if source else "reward"
    if share not in (None, 1) and pair[1].matrix is not None:
        raise OptionError("a share is judged against the logged policy: leave out ", Option("over"))

    whole, refusal = _gain(evaluator, pair, 1, level, draws)
    step, experiment = next_steps(evaluator, pair, whole, level, draws)
    if share is not None:
        gain = whole if share == 1 else _gain(evaluator, pair, share, level, draws)[0]
    elif step and (step.certified or step.gain.high < 0):
        share, gain = step.share, step.gain
    else:
        share, gain = 1, whole
    partly = [replace(pair[0], share=share), pair[1]]
    checks = guardrails(evaluator, partly, [x for x in metrics if x != result], by, level)
    judged = Judged(evaluator, pair, policy, over, result, by, level, list(checks))
    return Recommendation(model, float(share), gain, whole, refusal, step, experiment, judged)


def _told(
    model: PolicyModel, metrics: list[Hashable], by: Hashable | None, policy: Any
) -> PolicyModel:
    """The same policy, on a log that knows which columns came after the action and before it."""
    if (source := model._experience.source) is None:
        raise ValueError(
            "metrics and by need the log, which a loaded model lacks. Learn any model from the "
            "log, and pass this one as policy="
        )
    used = [*model.features, *(policy.features if isinstance(policy, PolicyModel) else ())]
    if both := [name for name in metrics if name in used]:
        raise ValueError(
            f"metrics: the policy goes by {both[0]!r}, so that cannot be a result of its actions. "
            "Leave it out of the features"
        )
    log = source.log._with_results(metrics, "metrics")._with_context([] if by is None else [by])
    return PolicyModel(model._policy, Experience.of(log, source.coding, source.bins))


def _gain(
    evaluator: Evaluator, pair: Sequence[Candidate], share: float, level: float, draws: int
) -> tuple[Interval | None, ValueError | None]:
    """The interval, or why the log gives none."""
    try:
        new = replace(pair[0], share=share)
        return evaluator.beside_markov("robust", level, draws, new, pair[1]), None
    except (TooLittleData, OptionError) as error:
        return None, error.with_traceback(None)
