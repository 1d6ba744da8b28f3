"""The two fitted stages of `QualityEstimator`.

Each has a member for each inner fold, which never saw that fold's ratings. New dialogues get the
members' mean. Dialogues of the training data can get the member that held them out.
"""

import zlib
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dialstat._core.arrays import Floats, Indices
from dialstat._core.checks import finite
from dialstat._core.sequences import Sequences
from dialstat.kernels.text import History
from dialstat.quality.encoding._design import Design
from dialstat.quality.encoding._labels import Scale
from dialstat.quality.encoding._text import Texts
from dialstat.quality.encoding._threads import in_threads
from dialstat.quality.models.estimator._network import Network, mean_network

POOLED = -1  # the member number of the members' mean
_RUN = 8192  # rows that are worth a SciPy matrix, whose values then stay in cache


@dataclass(frozen=True, eq=False)
class Scorer:
    """Ridge regressions side by side, from the design of an exchange to its scores."""

    coef: NDArray[np.floating]  # (members, inputs, scores)
    intercept: Floats  # (members, scores)

    def weights(self, member: int) -> tuple[NDArray[np.floating], Floats]:
        return self._pooled if member == POOLED else (self.coef[member], self.intercept[member])

    def stacked(self, design: Design, members: Indices | None = None) -> Floats:
        """Each row's scores by its member, then its measures."""
        n_rows, n_scores = len(design.measures), self.intercept.shape[1]
        if members is None and n_rows <= _RUN:
            return self._by(POOLED, design)
        stacked = np.empty((n_rows, n_scores + design.measures.shape[1]))

        def pooled(start: int) -> None:
            stacked[start : start + _RUN] = self._by(POOLED, design.between(start, start + _RUN))

        def held_out(member: int) -> None:
            stacked[each[member]] = self._by(member, design.take(each[member]))

        each = {} if members is None else dict(by_member(members))
        if members is None or POOLED in each:  # most rows, as a rule, so all are taken
            in_threads(pooled, range(0, n_rows, _RUN), n_rows)
        in_threads(held_out, [member for member in each if member != POOLED], n_rows)
        return stacked

    def _by(self, member: int, design: Design) -> Floats:
        coef, intercept = self.weights(member)
        return np.concatenate([design.times(coef) + intercept, design.measures], axis=1)

    @cached_property
    def _pooled(self) -> tuple[Floats, Floats]:
        return self.coef.mean(axis=0, dtype=np.float64), self.intercept.mean(axis=0)


@dataclass(frozen=True, eq=False)
class Head:
    """Networks from the history of stacked features to the probabilities of one scale's ratings."""

    scale: Scale
    members: list[Network]
    gains: Floats  # the balanced decision is the largest entry of probabilities @ gains

    def network(self, member: int) -> Network:
        return self._pooled if member == POOLED else self.members[member]

    def probabilities(self, history: History, rows: Indices, members: Indices) -> Floats:
        """Of the given rows of `history`, all of whose rows have one of `members`."""
        found = np.empty((len(rows), len(self.scale.classes)))
        for member, places in by_member(members[rows]):
            found[places] = self.network(member).of_history(history, rows[places])
        return found

    def decide(self, probabilities: Floats, *, balanced: bool) -> Any:
        if self.scale.continuous:
            return self.scale.expected(probabilities)
        merits = np.einsum("...i,ij", probabilities, self.gains) if balanced else probabilities
        return self.scale.classes[merits.argmax(axis=-1)]

    @cached_property
    def _pooled(self) -> Network:
        return mean_network(self.members)

    def to_dict(self) -> dict[str, Any]:
        return {
            "classes": self.scale.classes,
            "values": self.scale.values,
            "continuous": self.scale.continuous,
            "weights": np.array([member.weights for member in self.members]),
            "bias": np.array([member.bias for member in self.members]),
            "output": np.array([member.output for member in self.members]),
            "gains": self.gains,
        }

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> Self:
        scale = Scale(fields["classes"], fields["values"], fields["continuous"])
        members = map(Network, *(finite(x, fields[x]) for x in ("weights", "bias", "output")))
        return cls(scale, list(members), fields["gains"])


def by_member(members: Indices) -> list[tuple[int, Indices]]:
    """Each member, with the places that it has."""
    return [(member, np.flatnonzero(members == member)) for member in np.unique(members).tolist()]


def checksums(design: Design, texts: Texts, sequences: Sequences) -> NDArray[np.uint32]:
    """A CRC-32 of what a model reads of each dialogue, by which it knows those it was fitted on."""
    bounds = np.append(0, np.cumsum(sequences.lengths))
    parts: list[tuple[Any, Any]] = [(design.measures.astype("<f4", order="C"), bounds)]
    for block in design.sparse:
        parts.append((block.columns.astype("<i4", copy=False), block.bounds[bounds]))
    if design.vectors is not None:  # their last bits differ between machines, but the texts do not
        for column in range(texts.n_columns):
            said = (texts.text(column, row).encode(errors="replace") for row in range(texts.n_rows))
            parts.append((np.fromiter(map(zlib.crc32, said), "<u4"), bounds))
    sums = [0] * len(sequences.lengths)
    for values, ends in parts:
        pieces = (values[start:end] for start, end in pairwise(ends.tolist()))
        sums = list(map(zlib.crc32, pieces, sums))
    return np.array(sums, np.uint32)


def members_of(checksums: NDArray[np.uint32], held_out: NDArray[np.uint32]) -> Indices:
    """The member that held out each dialogue, by the table of training; POOLED for a new one."""
    places = pd.Index(held_out[0]).get_indexer(checksums)
    return np.append(held_out[1].astype(np.intp), POOLED)[places]
