"""Finer states, which also hold the parts of history that predict the Markov model's errors.

The parts are the turn, the last action and its run, and how often an action, or any choice with a
hidden cost, has been taken. All are known to a policy's future as well as to the log, so the model
can simply have them. It then follows effects that do not add up, such as a tip that palls or a last
straw, as the correction cannot.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from dialstat import kernels
from dialstat._core.arrays import Codes, Flags, Floats, Indices
from dialstat._core.memo import memoised
from dialstat.kernels.mdp.trajectories import groups
from dialstat.mdp._experience import Experience
from dialstat.mdp.evaluation._markov_test import logged_errors, predicts
from dialstat.mdp.learning._advantages import Advantages, advantages_of
from dialstat.mdp.log._table import END
from dialstat.mdp.log._transitions import Transitions
from dialstat.mdp.nuisances._covariates import commonest

SIGNIFICANCE = 0.1  # shared among the tests; a false positive costs only width
MOST_PARTS, MOST_COUNTED = 2, 4
COST_SIGNIFICANCE, COSTLY = 0.02, 2  # the latter in standard errors
ENDS = 6  # for each action
# Times the square root of the steps. A thin state pulls toward the logged policy, and with more of
# them that bias would outgrow the noise.
MOST_STATES = 5
TURN, RUN, LAST_ACTION = 0, 1, -1  # places among the parts; the other counts lie between

Levels = NDArray[np.uint8]


class Part(NamedTuple):
    place: int
    name: str
    levels: Levels

    @property
    def builds_up(self) -> bool:
        """Whether a policy may take it where few logged dialogues went."""
        return self.place not in (TURN, LAST_ACTION)


@dataclass(frozen=True, eq=False)
class Refinement:
    """A log's steps on finer states, each of which falls in one of the user's `coarse` states."""

    data: Transitions
    coarse: Indices
    added: tuple[str, ...] = ()

    def with_part(self, part: Part) -> Self:
        """Split by the part's band, unless the log is too thin for two bands."""
        root = np.sqrt(len(part.levels))
        if self.data.steps.n_states >= MOST_STATES * root:
            return self
        for least in 2 * root * 2.0 ** np.arange(np.log2(root)):
            if (bands := _banded(self.data, part, least)) is None:
                break
            finer = self._split(*bands)
            if finer.data.steps.n_states <= MOST_STATES * root:
                return replace(finer, added=(*self.added, part.name))
        return self

    def _split(self, now: Codes, after: Codes) -> Self:
        """By a level at each step, and the level that the step leads to."""
        data, steps, width = self.data, self.data.steps, int(max(now.max(), after.max())) + 1
        pairs = steps.state * np.int32(width) + now
        visits = groups.sums(pairs, steps.weight, steps.n_states * width).reshape(-1, width)
        # A pair that was never acted in, as after a cut-off, goes to the commonest of its state.
        usual = visits.argmax(axis=1)[:, None]
        exists = (visits > 0) | (np.arange(width) == usual)
        number = (exists.cumsum(dtype=np.int32) - 1).reshape(-1, width)
        number = np.where(exists, number, np.take_along_axis(number, usual, axis=1))
        onward = np.where(steps.next_state < 0, END, number[steps.next_state, after])
        steps = replace(
            steps,
            n_states=int(exists.sum()),
            state=groups.look_up(number.ravel(), pairs),
            next_state=onward,
        )
        finer = replace(data, steps=steps, start_state=number[data.start_state, 0])
        return replace(self, data=finer, coarse=self.coarse[exists.nonzero()[0]])

    def averaged(self, values: Floats) -> Floats:
        """(draws, finer states) as values of the user's states."""
        visits, firsts = self.data.visits + 1e-300, np.flatnonzero(np.diff(self.coarse, prepend=-1))
        return np.add.reduceat(values * visits, firsts, 1) / np.add.reduceat(visits, firsts)


@memoised
def refinements(log: Experience, discount: float) -> tuple[list[Refinement], bool]:
    """The models to judge by: one with no part that builds up, and any with.

    Also whether such a part matters, even if the log is too thin to hold it.
    """
    data = log.data
    finest = steady = Refinement(data, np.arange(data.steps.n_states))
    if data.longest == 1:
        return [steady], False
    tried: dict[int, Part] = {}
    candidates = _parts(log, discount)
    for _ in range(MOST_PARTS):
        parts = [p for p in _predictive(candidates, finest.data, discount) if p.place not in tried]
        if not parts:
            break
        part = tried[parts[0].place] = parts[0]
        before, finest = finest, finest.with_part(part)
        if not part.builds_up:
            steady = finest if steady is before else steady.with_part(part)
    models = [steady] if finest is steady else [steady, finest]
    return models, any(part.builds_up for part in tried.values())


def _predictive(parts: list[Part], data: Transitions, discount: float) -> list[Part]:
    """The parts that predict the errors or the ends of these states, the most telling first."""
    tested = np.array([part.levels for part in parts])
    # Where the logged rewards average 0, a fixed horizon shows only in when dialogues end.
    errors, ends = (
        predicts(data, values, tested)
        for values in (logged_errors(data, discount), (data.steps.next_state < 0).astype(float))
    )
    p_values = np.minimum(errors.p_value, ends.p_value) * 2 * len(parts)
    order = np.argsort(-errors.excess - ends.excess, kind="stable")
    return [parts[k] for k in order if p_values[k] < SIGNIFICANCE]


def _parts(log: Experience, discount: float) -> list[Part]:
    data, counted = log.data, _counted(log, discount)
    counts = kernels.history_counts(data.steps, data.turns, np.array([*counted.values()]))
    last_action = np.roll(commonest(data.steps.action) + 1, 1) * (data.turns > 0)
    names = ["the turn", "the last action's run", *counted]
    return [
        *(Part(place, name, counts[place]) for place, name in enumerate(names)),
        Part(LAST_ACTION, "the last action", last_action),
    ]


def _counted(log: Experience, discount: float) -> dict[str, Flags]:
    """(S, A) flags for the uses of each common action, and for any choices with a hidden cost."""
    counts, advantages = log.data.counts, advantages_of(log, discount)
    counted = {
        f"the uses of {str(log.actions[code])!r}": np.broadcast_to(
            np.arange(counts.shape[1]) == code, counts.shape
        )
        for code in np.argsort(-counts.sum(axis=0), kind="stable")[:MOST_COUNTED]
    }
    # Some choices always look costly, so they count only if all together differ beyond chance.
    assert isinstance(advantages, Advantages)
    if advantages.hidden_effects_p_value() < COST_SIGNIFICANCE:
        counted["the number of costly choices"] = advantages.hidden_effects() < -COSTLY
    return counted


def _banded(data: Transitions, part: Part, least: float) -> tuple[Codes, Codes] | None:
    """The part's band at each step and after it; None if there is but one."""
    action, levels = commonest(data.steps.action).astype(np.int32), part.levels
    if part.place == LAST_ACTION:
        return levels.astype(np.int32), action + 1
    if part.place != RUN:
        # A count never falls, so its last band needs logged ends, or it would be an endless loop.
        ended = data.last & ~data.cut_off
        finals = np.sort(levels[ended if ended.any() else data.last])
        finals = finals[-ENDS * np.count_nonzero(data.counts.any(axis=0)) :]
        levels = np.minimum(levels, finals[0])
    band = groups.look_up(_bands(groups.sums(levels, data.steps.weight, 256), least), levels)
    if not band.any():
        return None
    if part.place == RUN:  # which holds the present action, and so is the next state's
        after = 1 + action + (action.max() + 1) * band
        return np.roll(after, 1) * (data.turns > 0), after
    return band, np.where(data.last, band, np.roll(band, -1))


def _bands(counts: Floats, least: float) -> Codes:
    """Each level's band, such that all bands have at least so many steps."""
    band, before = np.zeros(len(counts), dtype=np.int32), np.cumsum(counts) - counts
    first = 0
    while (first := int(before.searchsorted(before[first] + least))) < len(counts):
        if counts.sum() - before[first] < least:
            break
        band[first:] += 1
    return band
