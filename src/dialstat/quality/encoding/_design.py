"""Turn raw exchanges into the inputs of `QualityEstimator`."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import csr_array

from dialstat._core.arrays import Codes, Floats, Indices
from dialstat._core.parts import in_a_part
from dialstat._core.sequences import Sequences
from dialstat.kernels.text import Vocabulary
from dialstat.quality.encoding._columns import Cells
from dialstat.quality.encoding._embedding import Vectors
from dialstat.quality.encoding._sparse import SparseRows
from dialstat.quality.trouble._features import SignalFeatures

_TRACKED = 12  # categories whose rates are followed over the dialogue
_TEXTS_TO_JUDGE = 100


class Design(NamedTuple):
    """The blocks of a design matrix, a row an exchange."""

    measures: Floats
    categories: list[SparseRows]  # one block, or none
    terms: list[SparseRows]  # of each text
    vectors: Vectors | None = None  # of a sentence encoder

    @property
    def sparse(self) -> list[SparseRows]:
        return self.categories + self.terms

    def blocks(self) -> list[csr_array]:
        """All but the vectors, as SciPy's matrices."""
        n_rows, width = self.measures.shape
        index = np.int32 if self.measures.size < 2**31 else np.int64
        places = np.tile(np.arange(width, dtype=index), n_rows), np.arange(n_rows + 1, dtype=index)
        dense = csr_array((self.measures.ravel(), places[0], width * places[1]), (n_rows, width))
        return [dense, *(block.matrix() for block in self.sparse)]

    def take(self, rows: Indices) -> "Design":
        """Some of the rows, which ascend."""
        if len(rows) == len(self.measures):
            return self
        categories, terms = ([x.take(rows) for x in part] for part in (self.categories, self.terms))
        vectors = None if self.vectors is None else self.vectors[rows]
        return Design(self.measures[rows], categories, terms, vectors)

    def between(self, start: int, stop: int) -> "Design":
        """A run of rows, with no copy."""
        categories = [block.between(start, stop) for block in self.categories]
        terms = [block.between(start, stop) for block in self.terms]
        vectors = None if self.vectors is None else self.vectors[start:stop]
        return Design(self.measures[start:stop], categories, terms, vectors)

    def times(self, coef: Any) -> Floats:
        """The product of the whole matrix with `coef`."""
        start = self.measures.shape[1]
        product = self.measures @ coef[:start]
        for block in self.sparse:
            product += block.times(coef[start : (start := start + block.n_columns)])
        if self.vectors is not None:
            product += self.vectors @ coef[start:]
        return product


@dataclass(frozen=True)
class Encoding:
    """An exchange as blocks of a design matrix: measures, categories, and each text's terms.

    The measures are dense: the numbers, a flag for each that can be missing, the texts' lengths
    and overlaps, the turn, the commonest categories, and the signals of trouble. They are
    standardised, with far values drawn in and missing ones at the centre.
    """

    terms: list[str]
    missing_flags: list[int]  # numeric columns with missing values in training
    tracked_categories: list[int]
    centre: Floats
    scale: Floats
    known_terms: list[float]  # of each text: its known terms a word in training; NaN if few rows
    term_shares: NDArray[np.float32]  # (texts, terms): of the training rows that held each
    signals: SignalFeatures | None  # if there is a text for each party

    @classmethod
    def fit(
        cls,
        cells: Cells,
        sequences: Sequences,
        people: Codes,
        least: int,
        signals: SignalFeatures | None,
    ) -> tuple[Self, Design]:
        """Return the encoding, and what `encode` gives for the same rows.

        It keeps no term, and no measure's centre, that fewer than `least` people account for.
        `people` has each dialogue's.
        """
        people, places = people.repeat(sequences.lengths), cells.places
        shares = np.bincount(places[places >= 0], minlength=len(cells.owners)) / len(places)
        tracked = np.argsort(shares * (shares - 1), kind="stable")[:_TRACKED].tolist()
        flags = np.flatnonzero(np.isnan(cells.numbers).any(axis=0)).tolist()
        terms = cells.texts.common_terms(people, least)
        self = cls(
            terms, flags, tracked, np.zeros(0), np.zeros(0), [], np.zeros(0, np.float32), signals
        )
        raw, categories, found = self._read(cells, sequences.turns)
        centre, scale = np.transpose([_centre_and_scale(x, people, least) for x in raw.T])
        known = list(map(_terms_a_word, found, cells.texts.lengths))
        held = np.array([np.bincount(x.columns, minlength=len(terms)) for x in found], np.float32)
        learned: Any = {"known_terms": known, "term_shares": held / len(places)}
        self = replace(self, centre=centre.copy(), scale=scale.copy(), **learned)
        return self, Design(self._standardise(raw), categories, found)

    def encode(self, cells: Cells, turns: Indices) -> Design:
        raw, categories, terms = self._read(cells, turns)
        judged = len(turns) >= _TEXTS_TO_JUDGE and not in_a_part()
        for i, usual in enumerate(self.known_terms if judged else ()):
            if _terms_a_word(terms[i], cells.texts.lengths[i]) < usual / 10:
                example = cells.texts.text(i, int((cells.texts.lengths[i] > 0).argmax()))
                raise ValueError(
                    f"text such as {example!r:.80} has almost no "
                    "word that training knew. Is it another language, or another column?"
                )
        return Design(self._standardise(raw), categories, terms)

    def to_dict(self) -> dict[str, Any]:
        plain = {field.name: getattr(self, field.name) for field in fields(self)}
        return plain | {"signals": self.signals and self.signals.to_dict()}

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> Self:
        signals = fields["signals"] and SignalFeatures.from_dict(fields["signals"])
        return replace(cls(**fields), signals=signals)

    @cached_property
    def _vocabulary(self) -> Vocabulary:
        return Vocabulary(self.terms)

    @cached_property
    def _chosen(self) -> tuple[Indices, Indices]:
        return np.array(self.missing_flags, np.intp), np.array(self.tracked_categories, np.intp)

    @cached_property
    def _twice_scale(self) -> Floats:
        return 2 * self.scale

    def _read(self, cells: Cells, turns: Indices) -> tuple[Floats, list[Any], list[Any]]:
        (flagged, tracked), turn = self._chosen, turns[:, None]
        raw: list[Any] = [cells.numbers]
        raw += [np.isnan(cells.numbers.take(flagged, 1))] if len(flagged) else []
        raw += [cells.texts.measures(turns), np.log1p(turn), turn == 0]
        raw += [cells.flags(tracked)] if len(tracked) else []
        raw += [self.signals.read(cells.texts, turns)] if self.signals else []
        categories = [cells.categories()] if len(cells.owners) else []
        measures = np.ascontiguousarray(np.concatenate(raw, axis=1))
        return measures, categories, cells.texts.terms(self._vocabulary)

    def _standardise(self, raw: Floats) -> Floats:
        """In place."""
        raw -= self.centre
        raw /= self._twice_scale
        np.arcsinh(raw, out=raw)
        raw[np.isnan(raw)] = 0
        raw += raw
        return raw


def _terms_a_word(terms: SparseRows, lengths: Indices) -> float:
    if np.count_nonzero(lengths) < _TEXTS_TO_JUDGE:
        return np.nan
    return float(np.diff(terms.bounds) @ (lengths > 0) / lengths.sum())


def _centre_and_scale(values: Floats, people: Codes, least: int) -> tuple[float, float]:
    """Mean and standard deviation, safe from a few wild values."""
    known = ~np.isnan(values := values.copy())  # a column of the table is slow to read
    values, people = values[known], people[known]
    if _too_few(people, least):
        return 0.0, 1.0
    ranked, last = np.sort(values), len(values) - 1  # quicker than NumPy's median and quantiles
    usual = (ranked[last // 2] + ranked[(last + 1) // 2]) / 2
    if _too_few(people[values != usual], least):
        return usual, 1.0
    low, high = ranked[round(0.005 * last)], ranked[round(0.995 * last)]
    if low < high:
        values = values.clip(low, high)
    return values.mean(), values.std() or 1.0


def _too_few(people: Codes, least: int) -> bool:
    return len(pd.unique(people[:1000])) < least and len(pd.unique(people)) < least
