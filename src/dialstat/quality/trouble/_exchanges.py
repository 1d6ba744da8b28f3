"""What a signal of trouble can see: each party's turns, and the table's other columns."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from dialstat._core.arrays import Flags, Floats, Indices
from dialstat.kernels.text import Tokens, Vocabulary
from dialstat.quality.encoding._sparse import SparseRows
from dialstat.quality.trouble._phrases import phrases


class Turns(NamedTuple):
    """One party's turns, a row an exchange."""

    spoke: Flags
    overlap: Floats  # the greatest with one of its own last turns, from 0 to 1
    repeats: Flags
    says: dict[str, Flags]  # for each kind of phrase


@dataclass(frozen=True)
class Rules:
    """How texts are read. A model saves its own, so that new rules leave its ratings alone."""

    phrases: dict[str, list[str]] = field(default_factory=phrases, repr=False)
    window: int = 8  # of a party's earlier turns, that it can be found to repeat
    least_overlap: float = 0.75  # of a repeat
    least_words: int = 2  # of a repeat, without marks: one may well say "yes" twice

    def read(
        self,
        tokens: Tokens,
        start: int,
        turns: Indices,
        n_earlier: int = 0,
        rows: int | slice = slice(None),
    ) -> Turns:
        """Of the texts from `start` on, or some `rows` of them. `turns` are their places, from 0.

        The `n_earlier` before them are only there to be repeated.
        """
        n_words, overlap = tokens.repeats(start, turns, self.window, n_earlier)
        n_words, overlap = n_words[rows], overlap[rows]
        found = self._vocabulary.find(tokens, start, start + len(turns))
        says = SparseRows(*found, len(self._terms)).times(self._kinds)[rows].T.astype(bool, "C")
        repeats = (overlap >= self.least_overlap) & (n_words >= self.least_words)
        return Turns(n_words >= 0, overlap, repeats, dict(zip(self.phrases, says, strict=True)))

    def to_dict(self) -> dict[str, Any]:
        return {part.name: getattr(self, part.name) for part in fields(self)}

    @cached_property
    def _vocabulary(self) -> Vocabulary:
        return Vocabulary(self._terms)

    @cached_property
    def _terms(self) -> list[str]:
        return sorted({term for terms in self.phrases.values() for term in terms})

    @cached_property
    def _kinds(self) -> Floats:
        return np.array(
            [np.isin(self._terms, terms) for terms in self.phrases.values()], float
        ).T.copy()


@dataclass(frozen=True, eq=False)
class Exchanges:
    """The exchanges of one dialogue after another."""

    user: Turns
    system: Turns
    turns: Indices  # each one's place in its dialogue, from 0
    first: str = "user"  # who opens an exchange
    events: Mapping[str, Floats] = field(default_factory=dict)  # columns such as `tool_errors`

    def count(self, event: str) -> Floats:
        return self.events.get(event, np.zeros(np.shape(self.turns)))

    @property
    def last(self) -> Flags:
        """Whether each ends its dialogue."""
        return np.append(self.turns[1:] == 0, True)

    def in_reply(self, flags: Flags) -> Flags:
        """From flags of the system's turns, those of the reply to each of the user's."""
        return flags if self.first == "user" else np.roll(flags, -1) & ~self.last

    def in_prompt(self, flags: Flags) -> Flags:
        """From flags of the user's turns, those of what each of the system's replies to."""
        return flags if self.first == "user" else np.roll(flags, 1) & (self.turns > 0)
