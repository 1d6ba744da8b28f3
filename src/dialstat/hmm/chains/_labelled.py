"""The chain of a conditioned HMM: first guesses at it, and the prior that ties its labels."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from dialstat._core.arrays import Floats, Indices
from dialstat._core.checks import choice
from dialstat._core.sequences import Sequences
from dialstat.hmm._kmeans import kmeans, one_hot
from dialstat.hmm.data._observations import Observations
from dialstat.hmm.fitting._baum_welch import ChainPrior, Run
from dialstat.hmm.fitting._search import Structure
from dialstat.hmm.fitting._starts import STARTS, Initialiser
from dialstat.kernels import Chain, Emissions, distributions


@dataclass
class LabelledChain(Structure):
    """`hidden` is the label chain if some labels are missing, and `learned` its prior."""

    n_states: int
    shares: Floats
    transition_prior: float
    hidden: tuple[Floats, ...]
    learned: Floats | None
    plain: bool  # whether each label is one state

    most_repairs = 4  # a likelier fit seldom labels better, so the search is short

    def __post_init__(self) -> None:
        n_labels = len(self.shares)
        self.leading = ("labels",) if self.n_states >= n_labels else ()
        self.allowed = np.eye(n_labels) if self.plain else np.ones((n_labels, self.n_states))

    def named(self, init: Any) -> tuple[str, ...] | None:
        choice("init", init, "auto", "labels", "both", *STARTS)
        if self.plain or init == "labels":
            return self.leading or ("kmeans",)
        return {"auto": None, "both": (*self.leading, "kmeans")}.get(init, (init,))

    def guess(self, name: str, data: Observations, initialiser: Initialiser) -> Floats:
        """The start 'labels' clusters each label's rows. Common labels get the spare states."""
        if name != "labels":
            return super().guess(name, data, initialiser)
        owned = np.ones(len(self.shares), dtype=int)
        for _ in range(self.n_states - len(owned)):
            owned[np.argmax(np.sqrt(self.shares) / owned)] += 1
        beliefs = np.zeros((len(data.X), self.n_states))
        for label, first in enumerate(np.cumsum(owned) - owned):
            if len(rows := np.flatnonzero(data.labels == label)):
                clusters = kmeans(initialiser.points[rows], owned[label], initialiser.rng)
                beliefs[rows, first + clusters] = 1
        return beliefs

    def run(self, data: Observations, beliefs: Floats, emissions: Emissions) -> Run:
        assert data.labels is not None
        visits = one_hot(data.labels.astype(np.intp), len(self.shares) + 1)[:, :-1].T @ beliefs
        later = Sequences(data.lengths).turns > 0
        arrivals = (np.flatnonzero(later & (data.labels == y)) for y in range(len(self.shares)))
        steps = np.array([beliefs[rows - 1].T @ beliefs[rows] for rows in arrivals])
        shared = _shared_transitions(visits, steps, self.allowed)
        start = distributions(visits + 0.1, self.allowed)
        chain = Chain(start, distributions(steps + shared, shared), *self.hidden)
        return Run(chain, emissions, self.prior(shared))

    def may_renumber(self, order: Indices) -> bool:
        return not self.plain

    def prior(self, shared: Floats) -> ChainPrior:
        return ChainPrior(None, self.transition_prior * shared, self.learned)


def _shared_transitions(visits: Floats, steps: Floats, allowed: Floats) -> Floats:
    """Each label's matrix if all shared one, and a label only said which states suit it."""
    shared = distributions(steps.sum(axis=0) + distributions(visits.sum(axis=0) + 1))
    label_given_state = distributions((visits + distributions(visits.sum(axis=1))[:, None]).T).T
    return distributions(shared * label_given_state[:, None], allowed[:, None])
