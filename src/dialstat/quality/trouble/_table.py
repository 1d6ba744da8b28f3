"""Count the signals of trouble in a user's table."""

import warnings
from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from dialstat._core.checks import choice
from dialstat._core.columns import as_numbers, column, refuse
from dialstat._core.kinds import kind_of
from dialstat._core.sequences import Sequences
from dialstat._core.tables import FIRST, as_frame
from dialstat.kernels.text import Tokens
from dialstat.quality.encoding._labels import dialogue_names
from dialstat.quality.encoding._text import as_texts
from dialstat.quality.trouble._exchanges import Exchanges, Rules
from dialstat.quality.trouble._signals import SIGNALS

EVENTS = ("tool_errors", "handover")
_TELLING = 5  # dialogues, from which their first rows show who opens an exchange


def signals(
    frame: Any,
    *,
    user: Hashable = "user",
    system: Hashable = "system",
    first: str | None = None,
    sequence: Hashable = "dialogue",
    order: Hashable | None = None,
) -> pd.DataFrame:
    """Count the signs of trouble in each dialogue. It needs no ratings.

    Parameters
    ----------
    frame : pandas, Polars or PyArrow table
        A row an exchange, as `dialstat.io.read_transcripts` gives them. The columns `tool_errors`
        and `handover` are read if they are there.
    user, system : column name
        What each party says.
    first : {"user", "system"}, optional
        Who opens an exchange. A transcript's frame says so itself. Otherwise it is the user,
        unless most dialogues lack the system's turn in their first row alone.
    sequence : hashable
        The column or index level that names the dialogue.
    order : hashable or False, optional
        As for `QualityEstimator`.

    Returns
    -------
    DataFrame
        A row a dialogue. These counts hold in any language: `unanswered` messages, `user_repeats`,
        `bot_repeats`, `tool_errors` and `handovers`. These go by lists of words: the bot's
        `apologies` and `refusals`, and the user's `complaints`. `gave_up` is 1 if the dialogue
        ends in trouble.

    Examples
    --------
    >>> said = {"user": ["Where is my order?"] * 2, "system": ["Sorry, what?", ""]}
    >>> signals(pd.DataFrame({"dialogue": "a", **said})).loc["a"].loc[lambda x: x > 0].to_dict()
    {'unanswered': 1, 'apologies': 1, 'user_repeats': 1, 'gave_up': 1}
    """
    if not len(frame := as_frame(frame)):
        raise ValueError("frame has no rows")
    if user == system:
        raise ValueError(f"user and system are both the column {user!r}")
    sequences = Sequences.of(frame, sequence).in_time(frame, order)
    counts = count_signals(read_exchanges(frame, sequences, user, system, first))
    return pd.DataFrame(
        np.add.reduceat(counts.to_numpy(), sequences.starts),
        dialogue_names(sequences),
        list(counts),
    )


def count_signals(log: Exchanges) -> pd.DataFrame:
    """A row an exchange, and a column a signal."""
    return pd.DataFrame(
        {name: signal.count(log) for name, signal in SIGNALS.items()}, dtype=np.int64
    )


def read_exchanges(
    frame: pd.DataFrame, sequences: Sequences, user: Hashable, system: Hashable, first: str | None
) -> Exchanges:
    turns, rules = sequences.turns, Rules()
    asked, answered = (
        rules.read(Tokens(sequences.gather(as_texts(column(frame, name, option)))), 0, turns)
        for option, name in (("user", user), ("system", system))
    )
    events = {name: sequences.gather(_counts(frame[name])) for name in EVENTS if name in frame}
    if (first := first or frame.attrs.get(FIRST)) is None:
        # A first row with no reply, in a dialogue that goes on, is the user's opening alone.
        spoke = answered.spoke[(starts := sequences.starts[sequences.lengths > 1])]
        waits = ~spoke & answered.spoke[starts + 1]
        first = "system" if 2 * waits.sum() > len(starts) >= _TELLING else "user"
    return Exchanges(asked, answered, turns, choice("first", first, "user", "system"), events)


def _counts(values: pd.Series) -> Any:
    if kind_of(values) != "number":  # a table's own column of that name
        message = f"column {values.name!r} holds no counts or flags, so it gives no signal"
        warnings.warn(message, stacklevel=2)
        return np.zeros(len(values))
    counts = np.nan_to_num(as_numbers(values, "frame"))
    refuse((counts < 0) | (counts % 1 > 0), values, "frame", "is no count")
    return counts
