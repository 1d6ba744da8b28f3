"""Users' columns: find one by name, point at a wrong cell, and read numbers or an order."""

import datetime
import re
import unicodedata
from collections.abc import Collection, Hashable, Iterable, Iterator
from difflib import get_close_matches
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dialstat._core.arrays import Flags, Floats
from dialstat._core.checks import LARGEST
from dialstat._core.errors import Option, OptionError
from dialstat._core.parts import spaced

FEW_VALUES = 12  # numbers with no more distinct values than this may well be labels
NUMBER = r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
NO_NUMBER = r"na|#?n/a|<na>|nan|nat|null|none|\\n|-|\?"  # missing, but only among numbers
AMOUNT = r"[-($€£]* ?(?:\d[\d,]*(?:\.\d+)?|\d[\d.]*,\d+) ?[-)%€]?"  # as accounts write numbers
FLAGS = {"true": 1, "false": 0}
SHEET_ERROR = r"#[A-ZÄÖÜ¡¿/0_]{3,12}[!?]|#{3,}|Err:\d+"  # such as #DIV/0!
_NOT_A_NUMBER = f"must hold finite numbers (under {LARGEST:g} in size) or missing values"


def column(frame: pd.DataFrame, name: Hashable, argument: str) -> pd.Series:
    """Return the column or index level `name`, which the user passed as `argument`."""
    if name in frame.columns:
        values = frame[name]
        if values.ndim > 1:
            raise ValueError(f"{argument}: the table has several columns named {name!r}")
        return values
    if name is not None and name in frame.index.names:
        return pd.Series(frame.index.get_level_values(name), frame.index, name=name)
    spelled = [other for other in frame.columns if str(other) == str(name)]  # 0 is "0" in a file
    if len(spelled) == 1:
        return frame[spelled[0]]
    raise ValueError(f"{argument}: no column named {name!r}; {suggestion(name, frame.columns)}")


def named_columns(
    frame: pd.DataFrame, taken: Collection[Hashable] = ()
) -> Iterator[tuple[Hashable, pd.Series]]:
    """Each column and named index level, but those that are `taken`."""
    yield from ((name, values) for name, values in frame.items() if name not in taken)
    for name in frame.index.names:
        if name is not None and name not in taken and name not in frame.columns:
            yield name, column(frame, name, "index")


def sample_texts(values: pd.Series, most: int = 200) -> list[str]:
    """The distinct texts of evenly spaced cells, which show how a column is written."""
    cells = values.array.take(spaced(len(values), most)).tolist()
    if any(map(is_missing, cells)):
        cells = values.dropna().array
        cells = cells.take(spaced(len(cells), most)).tolist() if len(cells) else []
    return list(dict.fromkeys(str(cell).strip() for cell in cells))


def folded(name: Hashable) -> str:
    """A name without its letter case and spacing."""
    return " ".join(unicodedata.normalize("NFKC", str(name)).casefold().split())


def suggestion(name: Hashable, known: Iterable[Hashable]) -> str:
    """Name the nearest of `known`, or list them when none is near."""
    spellings = {folded(other): other for other in known}
    if close := get_close_matches(folded(name), spellings, n=1):
        return f"did you mean {spellings[close[0]]!r}?"
    shown = ", ".join(repr(other) for other in list(spellings.values())[:12])
    return f"choose from {shown}{', ...' if len(spellings) > 12 else ''}"


def refuse(wrong: Flags, values: pd.Series, argument: str | Option, problem: str) -> None:
    """Raise an error that names the first row that is `wrong`, if any is."""
    if wrong.any():
        at = int(wrong.argmax())
        found = "" if is_missing(cell := values.iloc[at]) else f", which holds {str(cell)!r:.80}"
        rest = f": column {values.name!r} {problem} in row {values.index[at]}{found}"
        raise (
            ValueError(argument + rest)
            if isinstance(argument, str)
            else OptionError(argument, rest)
        )


def is_missing(value: Any) -> bool:
    """Whether one value is None, NaN, NaT or pd.NA."""
    return pd.isna(value) is True


def as_number(value: Any, name: Hashable) -> float:
    """One cell of the column `name`; NaN if it is missing. A duration counts in seconds."""
    number = value if type(value) is float else _number(value)
    if abs(number) > LARGEST:
        raise ValueError(f"column {name!r} {_NOT_A_NUMBER}, got {value!r}")
    return number


def as_numbers(values: pd.Series, argument: str) -> Floats:
    """`as_number` of each row. The result may share memory with `values`."""
    if values.dtype.kind == "m":
        values = values.dt.total_seconds()
    if values.dtype.kind in "biuf":
        numbers = values.to_numpy(dtype=np.float64, na_value=np.nan)
    else:
        numbers = np.fromiter(map(_number, values.tolist()), np.float64, len(values))
    refuse(abs(numbers) > LARGEST, values, argument, f"{_NOT_A_NUMBER}, but does not")
    return numbers


def _number(value: Any) -> float:
    """Infinity for whatever is neither a number nor missing."""
    if isinstance(value, datetime.timedelta | np.timedelta64):
        return pd.Timedelta(value) / pd.Timedelta(seconds=1)
    try:
        return np.inf if isinstance(value, complex | np.datetime64) else float(value)
    except (TypeError, ValueError, OverflowError):
        if not isinstance(value, str):
            return np.nan if is_missing(value) else np.inf
    word = value.strip().lower()
    return np.nan if re.fullmatch(f"{NO_NUMBER}|", word) else FLAGS.get(word, np.inf)


def order_keys(order: pd.Series) -> NDArray[Any]:
    """Numbers to sort by. Text counts as the number or ISO date it spells: "10" follows "9"."""
    refuse(order.isna().to_numpy(), order, "order", "has no value")
    if isinstance(order.dtype, pd.CategoricalDtype):
        if order.cat.ordered:
            return order.cat.codes.to_numpy()
        order = order.astype(order.cat.categories.dtype)
    if isinstance(order.dtype, pd.PeriodDtype):
        return order.array.asi8
    if order.dtype.kind in "iufbmM":
        return pd.to_numeric(order).to_numpy()
    text = order.astype(str).str.strip()
    times = pd.to_numeric(text, errors="coerce")
    if pd.isna(times.iloc[0]):
        clock = text.str.fullmatch(r"\d+:\d\d:[\d.]+").all()
        times = (
            pd.to_timedelta(text, errors="coerce")
            if clock
            else pd.to_datetime(text, format="ISO8601", errors="coerce", utc=True)
        )
    problem = "needs numbers, or dates written year first (2027-01-31 09:30), but has neither"
    refuse(times.isna().to_numpy(), order, "order", problem)
    return pd.to_numeric(times).to_numpy()
