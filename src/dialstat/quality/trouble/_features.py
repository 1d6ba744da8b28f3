"""The signals of trouble as inputs of a model, each from an exchange and those before it."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd

from dialstat._core.arrays import Indices
from dialstat._core.kinds import kind_of
from dialstat._core.names import words
from dialstat.quality.encoding._text import Texts
from dialstat.quality.trouble._exchanges import Exchanges, Rules
from dialstat.quality.trouble._signals import SIGNALS

_USER = ("user", "customer", "human", "user text", "user message")
_SYSTEM = ("system", "bot", "assistant", "agent", "system text", "bot text", "reply", "response")
_GLANCE = 5000  # rows
# What is no trouble by itself, but helps a model.
_GRADES: dict[str, Callable[[Exchanges], Any]] = {
    "user_overlap": lambda log: log.user.overlap,
    "system_overlap": lambda log: log.system.overlap,
    "user_asks": lambda log: log.user.says["question"],
    "system_asks": lambda log: log.system.says["question"],
    "user_acknowledges": lambda log: log.user.says["acknowledgement"],
}


def parties(columns: Sequence[Hashable]) -> list[int] | None:
    """The places of the user's and the system's text, if the names tell."""
    names = list(map(words, columns))
    found = [next((names.index(x) for x in usual if x in names), -1) for usual in (_USER, _SYSTEM)]
    return found if min(found) >= 0 else None


def party_columns(frame: pd.DataFrame, text: Sequence[Hashable], taken: Any) -> dict[str, Hashable]:
    """A table's "user" and "system", if it has both. A column `bot` may only name the bots."""
    names = [
        name
        for name, values in frame.items()
        if words(name) in _USER + _SYSTEM and name not in taken and values.dtype.kind in "Of"
        if name in ("user", "system", *text) or kind_of(values[:_GLANCE]) == "text"
    ]
    return {
        party: names[at]
        for party, at in zip(("user", "system"), parties(names) or (), strict=False)
    }


@dataclass(frozen=True)
class SignalFeatures:
    parties: list[int]  # among the text columns
    names: list[str] = field(
        default_factory=lambda: [*(name for name, x in SIGNALS.items() if x.feature), *_GRADES]
    )
    rules: Rules = field(default_factory=Rules)

    @classmethod
    def of(cls, columns: Sequence[Hashable]) -> Self | None:
        found = parties(columns)
        return None if found is None else cls(found)

    def read(self, texts: Texts, turns: Indices) -> Any:
        """A row an exchange, and a column a name."""
        rows = 0 if len(turns) == 1 else slice(None)  # live: scalars are far quicker than arrays
        user, system = [
            self.rules.read(texts.tokens, texts.starts[at], turns, texts.n_earlier, rows)
            for at in self.parties
        ]
        log = Exchanges(user, system, turns[rows])
        found = [(_GRADES.get(name) or SIGNALS[name].count)(log) for name in self.names]
        return np.array(found, float).reshape(len(found), len(turns)).T

    def to_dict(self) -> dict[str, Any]:
        return {"parties": self.parties, "names": self.names, "rules": self.rules.to_dict()}

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> Self:
        if unknown := set(fields["names"]) - {*SIGNALS, *_GRADES}:
            raise ValueError(f"it reads the signal {min(unknown)!r}: upgrade dialstat")
        return cls(fields["parties"], fields["names"], Rules(**fields["rules"]))
