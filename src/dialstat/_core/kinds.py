"""What a column is, judged by its dtype, its values and, for ids and times, its name."""

import re
from collections.abc import Hashable
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.types import infer_dtype

from dialstat._core import names
from dialstat._core.columns import AMOUNT, FEW_VALUES, NO_NUMBER, NUMBER, SHEET_ERROR, column
from dialstat._core.names import is_named
from dialstat._core.tables import LEFTOVER_INDEX, as_frame

Kind: TypeAlias = Literal["number", "category", "text", "id", "time", "nested"]

_NUMERIC = {"boolean", "decimal", "empty", "floating", "integer", "mixed-integer-float"}
_DURATIONS = {"timedelta", "timedelta64"}
_TIMES = {"date", "datetime", "datetime64", "period", "time"}
_ROW_NUMBERS = re.compile(rf"(?i)unnamed: \d+|index|level_0|row|{LEFTOVER_INDEX.pattern}")
_TIME_NAME = re.compile(r"(?i).*(time|date|stamp|epoch|created|updated).*|(.*_)?(ts|at)")
_MONTH = "(Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]*"
_DAY = rf"\d{{4}}[-/]\d\d?[-/]\d\d?|(\d\d?[-/. ](\d\d?|{_MONTH})[-/. ]|{_MONTH} \d\d?,? )\d{{4}}"
DATE = rf"({_DAY})([T ,]+\d\d?:\d\d.{{0,20}})?"
CLOCK = r"\d\d?:\d\d:\d\d[.\d]*"
_NESTED = r"""(?s)(\[\s*)?\{\s*["'].*[}\]]|\[\s*\]"""
_BLANK = re.compile(f"(?i){NO_NUMBER}|")
_CODE = r"(?s)(0\d|\+?\d{16}).*"  # digits that no quantity is written with
_WORD = re.compile(r"[\u0e00-\u0e7f\u3040-\u9fff]{1,2}|\S+")  # some scripts use no spaces
_SAMPLE = 1000
FEW_CATEGORIES = 5  # so few values are kinds of people, unless they are plainly ids


def column_kinds(table: Any, dialogue: Hashable | None = None) -> pd.Series:
    """Say what each column of a table is taken for.

    Parameters
    ----------
    table : pandas, Polars or PyArrow table
        Any table.
    dialogue : column name, optional
        With it, a column whose values each belong to one dialogue is known for an id.

    Returns
    -------
    Series
        By column: "number", "category", "text", "id", "time" or "nested" (lists and mappings).

    Examples
    --------
    >>> column_kinds(pd.DataFrame({"wait": [0.5, 2], "act": ["ask", "tell"]})).to_dict()
    {'wait': 'number', 'act': 'category'}
    """
    frame = as_frame(table, "table")
    ids = None if dialogue is None else pd.factorize(column(frame, dialogue, "dialogue"))[0]
    kinds = ["id" if name == dialogue else feature_kind(x, ids) for name, x in frame.items()]
    return pd.Series(kinds, frame.columns, dtype=object, name="kind")


def feature_kind(values: pd.Series, dialogues: NDArray[Any] | None = None) -> Kind:
    """As `kind_of`, for a column that nobody chose as a feature, and that may only keep the books.

    People's and dialogues' ids and row numbers are then "id", and a clock is "time", in any dtype.
    """
    kind, name = kind_of(values, dialogues), values.name
    if kind not in ("number", "category") or values.dtype.kind in "bcm":
        return kind
    if is_named(name, names.PERSON_ID):
        return "id"
    if is_named(name, names.PERSON, names.DIALOGUE):
        return "id" if _names_runs(values, dialogues) else kind
    if kind == "category":
        return kind
    if is_named(name, names.STAMP, names.TIME) and values.nunique() > FEW_VALUES:
        return "time" if is_named(name, names.STAMP) or _runs_one_way(values, dialogues) else kind
    return "id" if _numbers_rows(values) and not is_named(name, names.TURN) else kind


def mean_words(texts: list[str]) -> float:
    return sum(len(_WORD.findall(text, 0, 1000)) for text in texts) / len(texts)


def _names_runs(values: pd.Series, dialogues: NDArray[Any] | None) -> bool:
    """Whether it has many labels, one to a dialogue, or else each label's rows stand together."""
    codes, distinct = pd.factorize(values)
    if distinct.dtype.kind == "f" and (distinct.to_numpy() % 1).any():
        return False
    if dialogues is not None and dialogues.any():
        return len(distinct) > FEW_CATEGORIES and _fixed(codes, dialogues)
    return (
        len(distinct) > FEW_CATEGORIES or 1 < len(distinct) == np.diff(codes).astype(bool).sum() + 1
    )


def _runs_one_way(values: pd.Series, dialogues: NDArray[Any] | None) -> bool:
    """As a clock does, and a duration does not."""
    numbers = pd.to_numeric(values, errors="coerce").astype(float)
    steps = (numbers if dialogues is None else numbers.groupby(dialogues)).diff()
    rises, falls = (steps > 0).sum(), (steps < 0).sum()
    return bool(max(rises, falls) > max(FEW_VALUES, 9 * min(rises, falls)))


def _numbers_rows(values: pd.Series) -> bool:
    """Whether it holds consecutive whole numbers, each once."""
    if values.dtype.kind not in "iuf" or len(values) <= 2 * FEW_VALUES or values.hasnans:
        return False
    span = float(values.max()) - float(values.min())
    return span == len(values) - 1 and values.is_unique and not (values % 1).any()


def kind_of(values: pd.Series, dialogues: NDArray[Any] | None = None) -> Kind:
    """`dialogues` has a code for each row's dialogue. A categorical dtype is always a category."""
    if isinstance(values.dtype, pd.CategoricalDtype):
        return "category"
    if values.dtype == object:  # so that NaN or NaT among other values makes no mixture
        filled = values.notna().to_numpy()
        values, dialogues = values[filled], None if dialogues is None else dialogues[filled]
    if (dtype := infer_dtype(values)) in _TIMES:
        return "time"
    if dtype in _DURATIONS or dtype == "complex":
        return "number"
    if dtype in _NUMERIC:
        return _of_numbers(values, dialogues)
    try:
        codes, distinct = pd.factorize(values)
    except TypeError:
        return "nested"
    sample = distinct[:: len(distinct) // _SAMPLE + 1].tolist()
    texts = [text for value in sample if not _BLANK.fullmatch(text := str(value).strip())]
    if not texts:
        return "category" if len(distinct) else "number"

    def share(pattern: str) -> float:
        return sum(map(bool, map(re.compile(pattern).fullmatch, texts))) / len(texts)

    if share(SHEET_ERROR) and share(NUMBER):
        return "number"
    if share(f"{DATE}|{CLOCK}") > 0.9:
        return "time"
    if share(_NESTED) > 0.9:
        return "nested"
    many = len(distinct) > FEW_VALUES
    if many and share(f"{NUMBER}|{AMOUNT}") > 0.5 and not share(_CODE):
        read = np.append(pd.to_numeric(np.asarray(distinct, object), errors="coerce"), np.nan)
        return _of_numbers(pd.Series(read[codes], name=values.name), dialogues)
    words = mean_words(texts)
    if many and (words >= 3 or (words >= 1.5 and 5 * len(distinct) > len(values))):
        per_dialogue = words < 3 and dialogues is not None and _fixed(codes, dialogues)
        return "id" if per_dialogue and _private(codes, dialogues) else "text"
    return "id" if many and _private(codes, dialogues) else "category"


def _of_numbers(values: pd.Series, dialogues: NDArray[Any] | None) -> Kind:
    name = str(values.name)
    if _TIME_NAME.fullmatch(name) and len(values):
        low, high = (np.nan if pd.isna(x) else float(x) for x in (values.min(), values.max()))
        if any(9e8 * unit < low and high < 4e9 * unit for unit in (1, 1e3, 1e6, 1e9)):
            return "time"  # since 1970, in seconds or smaller units
        if re.search("(?i)date|stamp|^time$", name) and 36_500 < low <= high < 55_000:
            return "time"  # a spreadsheet's days, from 2000 to 2050
    if _ROW_NUMBERS.fullmatch(name) and len(values) > FEW_VALUES and values.is_unique:
        return "id"
    if not is_named(name, names.ID, names.USER):
        return "number"
    codes, distinct = pd.factorize(values)
    if (np.asarray(distinct, dtype=float) % 1).any():
        return "number"
    if len(distinct) > FEW_VALUES and _private(codes, dialogues):
        return "id"
    return "number" if "turn" in name.lower() else "category"


def _private(codes: NDArray[Any], dialogues: NDArray[Any] | None) -> bool:
    """Whether nearly every row's value is found in one dialogue alone."""
    filled = codes >= 0
    codes, owners = (
        codes[filled],
        (np.arange(len(codes)) if dialogues is None else dialogues)[filled],
    )
    owner = np.empty(codes.max() + 1, owners.dtype)
    owner[codes] = owners
    shared = np.bincount(codes, owner[codes] != owners) > 0
    return bool(shared[codes].mean() < 0.1)


def _fixed(codes: NDArray[Any], dialogues: NDArray[Any]) -> bool:
    """Whether each dialogue, of several rows as a rule, has one value, as a person's name does."""
    value = np.empty(dialogues.max() + 1, codes.dtype)
    value[dialogues] = codes
    return 2 * len(value) <= len(codes) and bool((value[dialogues] == codes).all())
