"""What users call the inputs of a model, when they are given as reasons for a rating."""

import re
import unicodedata
from typing import Any

import numpy as np
import pandas as pd

from dialstat._core.arrays import Indices
from dialstat.quality.encoding._columns import Cells, Columns
from dialstat.quality.encoding._design import Design, Encoding
from dialstat.quality.encoding._embedding import Embedding
from dialstat.quality.encoding._text import measure_names

_APOSTROPHES = "'\u2019"
_CONTRACTION = re.compile(rf"\b\w{{1,20}}(?:[{_APOSTROPHES}]\w{{1,20}})+")
_TELLING_MARKS = "?!\uff1f\uff01\u061f"


class Reasons:
    """The reasons that one table can have, numbered in an order that no other row changes.

    A column's inputs are one reason. So are the terms that differ only in punctuation, as "no",
    "no ," and ", no" do, and the pieces into which an apostrophe splits a word.
    """

    def __init__(
        self,
        columns: Columns,
        encoding: Encoding,
        embedding: Embedding | None,
        cells: Cells,
        design: Design,
    ) -> None:
        self._columns, self._cells = columns, cells
        numeric = [(name, str(name)) for name in columns.numeric]
        owners = [(columns.categorical[i], None) for i in cells.owners]
        inputs: list[Any] = [
            *numeric,
            *(numeric[i] for i in encoding.missing_flags),
            *(
                (None, name)
                for name in [*measure_names(columns.text, columns.overlaps), "turn", "turn"]
            ),
            *(owners[i] for i in encoding.tracked_categories),
            *((None, name) for name in (encoding.signals.names if encoding.signals else ())),
            *owners,
        ]
        names = dict.fromkeys([*inputs, (None, "earlier exchanges")])
        self.earlier = len(names) - 1
        self.meanings: list[tuple[int, Indices]] = []  # each reason, with its columns of vectors
        if embedding:
            texts = embedding.owners(len(columns.text))
            meanings = [*((name, "(meaning)") for name in columns.text), (None, "relevance")]
            self.meanings = [(len(names) + i, np.flatnonzero(texts == i)) for i in np.unique(texts)]
            names |= dict.fromkeys(meanings)
        places, pieces = list(range(len(inputs))), []
        first_term, self._n_rows = len(inputs), len(design.measures)
        for i, (name, terms) in enumerate(zip(columns.text, design.terms, strict=True)):
            used = np.flatnonzero(np.bincount(terms.columns))
            places += (first_term + i * terms.n_columns + used).tolist()
            spelled = [_spelled(encoding.terms[k]) for k in used.tolist()]
            inputs += [(name, term) for term in spelled]
            found = [(row, word) for row in range(self._n_rows) for word in self._split(i, row)]
            names |= dict.fromkeys((name, x) for x in sorted({*spelled, *(w for _, w in found)}))
            pieces += [(row, name, x, word) for row, word in found for x in re.split(r"\W", word)]

        numbers = {name: number for number, name in enumerate(names)}
        self._names = np.array(list(names), dtype=object)
        self._of_input = np.zeros(first_term + encoding.term_shares.size, np.intp)
        self._of_input[places] = [numbers[name] for name in inputs]
        whole = {
            numbers[name, piece] * self._n_rows + row: numbers[name, word]
            for row, name, piece, word in pieces
            if (name, piece) in numbers
        }
        self._whole_words = pd.Series(whole, dtype=np.intp)
        # A term counts against its usual presence, so one that every text holds explains nothing.
        self.novelty = np.r_[np.ones(first_term), 1 - encoding.term_shares.astype(float).ravel()]

    def of(self, rows: Indices, inputs: Indices) -> Indices:
        """The reason that each of these inputs counts toward, in its row."""
        reasons = self._of_input[inputs]
        at = self._whole_words.index.get_indexer(reasons * self._n_rows + rows)
        reasons[at >= 0] = self._whole_words.to_numpy()[at[at >= 0]]
        return reasons

    def describe(self, reasons: Indices, rows: Indices) -> dict[str, Any]:
        """The column and the feature of each reason, with the value that its row has."""
        columns, cells, (names, features) = self._columns, self._cells, self._names[reasons].T
        for i, name in enumerate(columns.numeric):
            values = cells.numbers[rows[chosen := names == name], i].tolist()
            features[chosen] = [f"{name}={x:g}" if x == x else f"{name}=missing" for x in values]
        for i, name in enumerate(columns.categorical):
            known = np.array([*columns.category_names, f"{name}=other"], dtype=object)
            chosen = names == name
            features[chosen] = known[cells.places[rows[chosen], i]]
        is_pair = np.array([" " in (feature or "") for feature in self._names[:, 1]])[reasons]
        for i, name in enumerate(columns.text):
            for at in np.flatnonzero(is_pair & (names == name)).tolist():
                features[at] = _whole_pair(features[at], cells.texts.text(i, rows[at]))
        return {"column": names, "feature": features}

    def _split(self, column: int, row: int) -> list[str]:
        """The words of a text that hold an apostrophe."""
        text = self._cells.texts.text(column, row)
        return _CONTRACTION.findall(text.lower()) if _has_apostrophe(text) else []


def _spelled(term: str) -> str:
    """A term's words, or if it has none, the mark that tells something."""
    if not (tokens := term.split()):
        return "(empty)"
    words = [x for x in tokens if len(x) > 1 or unicodedata.category(x)[0] != "P"]
    return " ".join(words) or next((x for x in tokens if x in _TELLING_MARKS), "(punctuation)")


def _has_apostrophe(text: str) -> bool:
    return _APOSTROPHES[0] in text or _APOSTROPHES[1] in text


def _whole_pair(pair: str, text: str) -> str:
    """People know the pair "t know" as "don't know"."""
    if _has_apostrophe(text):
        text = " ".join(text.lower().split())
        for word in _CONTRACTION.findall(text):
            (first, second), pieces = pair.split(" "), re.split(r"\W", word)
            if first == pieces[-1] and f"{word} {second}" in text:
                pair = f"{word} {second}"
            elif second == pieces[0] and f"{first} {word}" in text:
                pair = f"{first} {word}"
    return pair
