"""What a policy does to further metrics, and within segments."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from dialstat._core.errors import OptionError
from dialstat._core.inference import simultaneous_level
from dialstat.kernels import UnboundedError
from dialstat.mdp._experience import Experience
from dialstat.mdp.decisions._ab_results import ALL, Contrast
from dialstat.mdp.decisions._breakdown import counts_once, paid, segments_of
from dialstat.mdp.evaluation import Candidate, Evaluator, TooLittleData
from dialstat.mdp.evaluation._folds import CrossFitting, Support
from dialstat.mdp.evaluation._interval import Interval
from dialstat.mdp.evaluation._targets import require_tried
from dialstat.mdp.policy._tabular import Policy

MOST_CHECKS = 200
DRAWS = 1000


class _ByHeldOutSteps(CrossFitting):
    """A tree knows its optimism only for the whole log's reward, so here it is found again."""

    def support(self, policy: Policy, taught_by: Experience) -> Support:
        found = super().support(policy, taught_by)
        return replace(found, held_out=found.step_weight, optimism=0)


def _as_held_out(candidate: Candidate) -> Candidate:
    """A tree is worth what the folds' trees earn. They have other leaves, so cannot be mixed."""
    learned = candidate.learned
    if learned is None or learned.policy.tree is None:
        return candidate
    policy = replace(learned.policy, eligible=None)  # and so not `chose_by_returns`
    return replace(candidate, learned=replace(learned, policy=policy))


def guardrails(
    whole: Evaluator,
    pair: Sequence[Candidate],
    metrics: list[Hashable],
    by: Hashable | None,
    level: float,
) -> Iterator[Contrast]:
    """Each metric in each segment, but for the reward in all. They hold together at `level`."""
    if not metrics and by is None:
        return
    source = whole.experience.source
    assert source is not None
    log, judges = source.log, whole.nuisances.judges
    segments = segments_of(log if judges is None else log._of_users(np.flatnonzero(judges)), by)
    if (n_checks := (1 + len(metrics)) * len(segments) - 1) > MOST_CHECKS:
        raise ValueError(
            f"these metrics and segments make {n_checks:,} comparisons, and the limit is "
            f"{MOST_CHECKS}"
        )
    pair = [_as_held_out(candidate) for candidate in pair]
    own = simultaneous_level(level, n_checks)
    once = {name: counts_once(log, name, 1) for name in metrics}
    for segment, part in segments.items():
        seen = whole.experience if part is log else Experience.of(part, source.coding)
        steps = np.isin(log._dialogue, part._first_dialogue)
        folds = _ByHeldOutSteps(whole.experience.data, steps, whole.rng, whole.n_threads)
        for metric in [log._result_name] * (segment != ALL) + metrics:
            earned = seen.paying(paid(part, metric, once[metric])) if metric in once else seen
            discount = 1 if once.get(metric) else whole.discount
            evaluator = Evaluator.of(earned, discount, whole.rng, whole.n_threads)
            found = _judged(replace(evaluator, cross_fitting=folds), pair, own)
            yield replace(found, metric=metric, segment=segment, n_users=part.n_users)


def _judged(evaluator: Evaluator, pair: Sequence[Candidate], level: float) -> Contrast:
    try:
        for matrix in (x.matrix for x in pair if x.matrix is not None):  # in this segment too
            require_tried(evaluator.data.decisions, evaluator.states, matrix, evaluator.discount)
        difference = evaluator.interval("robust", level, DRAWS, *pair)
        if difference.low == difference.high == 0:
            raise TooLittleData("no logged dialogue would have differed")
        return Contrast(None, ALL, None, 0, difference, usual(evaluator, pair[1]))
    except (TooLittleData, UnboundedError, OptionError) as error:
        anything = Interval(0, -np.inf, np.inf, level, "robust", np.empty(0), paired=True)
        reason = error.args[0] if isinstance(error, OptionError) else str(error)
        return Contrast(None, ALL, None, 0, anything, refusal=reason)


def usual(evaluator: Evaluator, old: Candidate) -> float:
    """What a dialogue earns under the policy to beat."""
    return evaluator.interval("robust", 0.95, DRAWS, old).estimate
