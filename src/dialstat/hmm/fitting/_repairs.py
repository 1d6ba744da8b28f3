"""Moves out of a local optimum. Each gives some rows to other states, from which EM starts anew."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from scipy.ndimage import uniform_filter1d

from dialstat import kernels
from dialstat._core.arrays import Flags, Floats, Indices
from dialstat.hmm._kmeans import kmeans, nearest
from dialstat.hmm.data._observations import Observations, given
from dialstat.hmm.fitting._baum_welch import Run
from dialstat.hmm.fitting._starts import Initialiser, main_axis


class Repairs:
    """Proposals for one run, as new beliefs in the rows' states.

    Most of them free a state by merging it into another, and then give it new rows.
    """

    def __init__(self, data: Observations, run: Run, initialiser: Initialiser) -> None:
        self.initialiser, self.points, self.rng = initialiser, initialiser.points, initialiser.rng
        densities = run.emissions.log_density(data.X, n_threads=data.n_threads).clip(-1e100)
        chain = given(run.chain, data.covariates)
        self.beliefs = kernels.forward_backward(chain, densities, **data.options()).states
        self.n_rows, self.n_states = self.beliefs.shape
        self.states = self.beliefs.argmax(axis=1)
        self.fit = densities[np.arange(self.n_rows), self.states]
        crossed = self.beliefs.T @ densities
        losses = crossed.diagonal()[:, None] - crossed  # if one state's rows went to another
        np.fill_diagonal(losses, np.inf)
        self.merge_into, self.cheapest = losses.argmin(axis=1), losses.min(axis=1).argsort()
        self.n_merges, self.n_splits = 0, np.zeros(self.n_states)

    def changed(self, beliefs: Floats) -> Flags:
        """The states to which a proposal gives other rows."""
        states = np.flatnonzero(abs(beliefs - self.beliefs) > 0.5) % self.n_states
        return np.bincount(states, minlength=self.n_states) > 0

    def one_row(self) -> Floats:
        """One of those that fit worst."""
        rank = min(self.rng.geometric(0.6), self.n_rows) - 1
        return self._give(self.fit.argpartition(rank)[rank, None])

    def worst_stretch(self) -> Floats:
        return self._give(uniform_filter1d(self.fit, 5).argpartition(min(8, self.n_rows - 1))[:8])

    def any_stretch(self) -> Floats:
        size = int(self.n_rows / self.n_states / 2 ** self.rng.uniform(0, 4)) + 1
        return self._give(self.rng.integers(self.n_rows - size + 1) + np.arange(size))

    def one_value(self) -> Floats:
        return self._give(np.flatnonzero(self._near_a_value(self.points, 1 / self.n_states)))

    def split_by_fit(self) -> Floats:
        """Into a narrow state and a wide one."""
        return self._split(lambda rows: self.fit[rows].argsort()[len(rows) // 2 :])

    def split_by_value(self) -> Floats:
        return self._split(lambda rows: self._near_a_value(self.points[rows], 1))

    def split_by_time(self) -> Floats:
        """Into the rows that come early in their sequences, and the others."""
        progress, share = self.initialiser.progress, self.rng.uniform(0.2, 0.8)
        return self._split(
            lambda rows: progress[rows].argsort(kind="stable")[: int(len(rows) * share)]
        )

    def split_by_visit(self) -> Floats:
        """Each unbroken stay in the state goes to one side or the other."""
        sides: Flags = self.rng.random((self.n_rows,)) < 0.5
        return self._split(lambda rows: sides[self._visits[rows]])

    def split_by_place(self) -> Floats:
        points = self.initialiser.either_points()
        return self._split(lambda rows: main_axis(points[rows], self.rng) > 0)

    def split_by_context(self) -> Floats:
        """By the row before, or the row after."""
        step = self.rng.choice([-1, 1])
        return self._split(
            lambda rows: main_axis(self.points[(rows + step) % self.n_rows], self.rng) > 0
        )

    def split_by_turns(self) -> Floats:
        """Into two states that mostly alternate, which no clustering of the rows would suggest."""
        return self._split(self._alternating)

    def move_value(self) -> Floats:
        """The rows that equal one that fits badly go to a state that they often border on."""
        misfit = self.fit.max() - self.fit + 1e-9
        row = misfit.cumsum().searchsorted(self.rng.random() * misfit.sum() * (1 - 1e-9))
        rows = np.flatnonzero((self.points == self.points[row]).all(axis=1))
        beside = self.states.take([rows - 1, rows + 1], mode="wrap").ravel()
        odds = np.bincount(beside, minlength=self.n_states) + 0.5
        odds[self.states[row]] = 0
        state = self.rng.choice(self.n_states, p=odds / odds.sum())
        beliefs = self.beliefs.copy()
        beliefs[rows] = np.arange(self.n_states) == state
        return beliefs

    def regroup(self) -> Floats:
        """The rows of three states are clustered anew, around random ones."""
        chosen = self.rng.permutation(self.n_states)[:3]
        beliefs, rows = self.beliefs.copy(), np.flatnonzero(np.isin(self.states, chosen))
        if len(rows):
            points = self.initialiser.either_points()[rows]
            beliefs[rows] = 0
            centres = points[self.rng.integers(len(rows), size=len(chosen))]
            beliefs[rows, chosen[nearest(points, centres)]] = 1
        return beliefs

    def exchange(self) -> Floats:
        """Two states swap halves, as they must if each holds a component of the other's."""
        beliefs, pair = self.beliefs.copy(), self.rng.permutation(self.n_states)[:2]
        for state in pair:
            if len(rows := np.flatnonzero(self.states == state)):
                rows = rows[kmeans(self.points[rows], 2, self.rng) == 0, None]
                beliefs[rows, pair] = beliefs[rows, pair[::-1]]
        return beliefs

    def blur(self) -> Floats:
        """Every state gets a little of every row, which undoes probabilities stuck at 0."""
        share = 0.3 * self.rng.random() ** 2
        return (1 - share) * self.beliefs + share * self.beliefs.mean(axis=0)

    @cached_property
    def _visits(self) -> Indices:
        return np.cumsum(np.diff(self.states, prepend=self.states[0]) != 0)

    def _alternating(self, rows: Indices) -> Flags:
        """The likeliest path of a restless chain, on weak evidence from a random direction."""
        places = self.points[rows] @ self.rng.normal(size=self.points.shape[1])
        evidence = np.outer((places - places.mean()) / (places.std() or 1), [-0.3, 0.3])
        restless = kernels.Chain([0.5, 0.5], [[0.1, 0.9], [0.9, 0.1]])
        return kernels.viterbi(restless, evidence, n_threads=1).states > 0

    def _near_a_value(self, points: Floats, most: float) -> Flags:
        """Some share of the points, nearest to a random one in one column, and all their ties."""
        column = points[:, self.rng.integers(points.shape[1])]
        distances = abs(column - column[self.rng.integers(len(points))])
        size = int(most * len(points) / 2 ** self.rng.uniform(1, 5))
        return distances <= np.partition(distances, size)[size]

    def _to_free(self) -> int:
        """At first the state that is cheapest to merge away, and later others too."""
        rank = self.rng.geometric(1 / (1 + min(self.n_merges / 3, 2))) - 1
        self.n_merges += 1
        return int(self.cheapest[rank % self.n_states])

    def _split(self, part: Callable[[Indices], Indices | Flags]) -> Floats:
        """The freed state takes a `part` of a large state that has seldom been tried."""
        freed = self._to_free()
        states = np.where(self.states == freed, self.merge_into[freed], self.states)
        sizes = np.bincount(states, minlength=self.n_states)
        jitter = self.rng.uniform(0.5, 1, self.n_states)
        split = (np.sqrt(sizes) * jitter / (1 + self.n_splits)).argmax()
        self.n_splits[split] += 1
        rows = np.flatnonzero(states == split)
        return self._give(rows[part(rows)], freed)

    def _give(self, rows: Indices, freed: int | None = None) -> Floats:
        freed = self._to_free() if freed is None else freed
        beliefs = self.beliefs.copy()
        beliefs[:, self.merge_into[freed]] += beliefs[:, freed]
        beliefs[:, freed] = 0
        beliefs[rows] = np.arange(self.n_states) == freed
        return beliefs


Move = Callable[[Repairs], Floats]
# Beside each: how many of 1,000 tries found a fit that was better by over 1 nat. The moves stand in
# for each other, so they show in groups: of 570 fits, 507 reach the best known optimum with all,
# and 490 with the four most successful. `bench/starts.py --repairs` switches each off.
MOVES: list[Move] = [
    Repairs.one_row,  # 7
    Repairs.split_by_place,  # 17
    Repairs.split_by_visit,  # 16
    Repairs.split_by_fit,  # 14
    Repairs.blur,  # 27
    Repairs.one_value,  # 11
    Repairs.split_by_time,  # 12
    Repairs.split_by_context,  # 8
    Repairs.any_stretch,  # 10
    Repairs.regroup,  # 9
    Repairs.split_by_value,  # 7
]
MIXTURE_MOVES: list[Move] = [each for move in MOVES for each in (move, Repairs.exchange)]  # 13
# Of 262 fits to counts and categories, 254 reach the optimum: 251 without the first of these two,
# and 249 without the second. The school leavers also need it, for a fifth of the seeds.
DISCRETE_MOVES: list[Move] = [
    *MOVES[:2],
    Repairs.split_by_turns,
    Repairs.move_value,
    *MOVES[2:8],
    Repairs.move_value,
    *MOVES[8:],
]
# For a state that the search's sample missed. One of 25 rows in 50,000 is found in 18 of 20 fits by
# the first of these, in 14 by the second, and in none without them.
RARE_MOVES: list[Move] = [Repairs.worst_stretch, Repairs.one_row]
