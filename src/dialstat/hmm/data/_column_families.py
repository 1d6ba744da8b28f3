"""Which family each column has: the one that the user named, or the one that its values suggest."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dialstat._core.checks import choice
from dialstat._core.columns import as_numbers, column
from dialstat._core.errors import Option, OptionError
from dialstat._core.kinds import Kind, feature_kind
from dialstat.hmm.emissions import FAMILIES

MOST_COUNT = 1e12  # that the kernels take
_QUANTITY = re.compile(r"-?(0|[1-9]\d*)(\.\d+)?")  # and no code, such as 007


def families_of(frame: pd.DataFrame, emissions: Any, owners: NDArray[Any]) -> list[str]:
    """Of each column. `owners` has each row's sequence.

    Whole numbers that may be counts stay "auto", until the fit can judge their spread.
    """
    if frame.shape[1] == 0:
        raise ValueError("X has no features: at least one column is needed")
    given, usual = {}, "auto"
    if isinstance(emissions, Mapping):
        features = frame.reset_index(drop=True)
        given = {column(features, name, "emissions").name: x for name, x in emissions.items()}
    else:
        usual = emissions
    unnamed, families = isinstance(frame.columns, pd.RangeIndex), []
    for name in frame:
        values = column(frame, name, "X")
        family = choice("emissions", given.get(name, usual), "auto", *FAMILIES)
        if family == "auto":
            family = _suggested(values, owners)
        elif name not in given and not unnamed:  # a family for all columns vouches for none
            _refuse(values, feature_kind(values, owners), "id", "time")
        if family != "auto" and FAMILIES[family].values != "categories":
            _check_numbers(values)
        families.append(family)
    return families


def _suggested(values: pd.Series, owners: NDArray[Any]) -> str:
    kind = feature_kind(values, owners)
    _refuse(values, kind, "id", "time", "text", "nested")
    if kind == "number":
        return _of_numbers(values)
    if spells_quantities(values, owners):
        raise OptionError(
            f"X: column {values.name!r} holds numbers as text, which may be amounts or labels. "
            "Convert it with pandas.to_numeric, or give ",
            Option("emissions", {values.name: "categorical"}),
        )
    return "categorical"


def _of_numbers(values: pd.Series) -> str:
    found = as_numbers(values, "X")
    seen = found[~np.isnan(found)]
    if not len(seen) or seen.min() < 0 or seen.max() > MOST_COUNT or (seen % 1).any():
        return "gaussian"
    return "categorical" if seen.max() <= 1 else "auto"


def spells_quantities(values: pd.Series, owners: NDArray[Any]) -> bool:
    """Whether a column that is taken for categories would not be, if it were read as numbers."""
    if isinstance(values.dtype, pd.CategoricalDtype):
        return False
    if not all(_QUANTITY.fullmatch(str(x)) for x in values.dropna().unique()):
        return False
    read = pd.Series(as_numbers(values, "X"), name=values.name)
    return feature_kind(read, owners) != "category" and _of_numbers(read) != "categorical"


def _refuse(values: pd.Series, kind: Kind, *refused: Kind) -> None:
    if kind not in refused:
        return
    name = values.name
    role: list[Any] = []
    if kind == "time" or (kind == "id" and values.is_unique):  # or each row would be a sequence
        role = ["If it orders the rows, give ", Option("order", name), ". "]
    elif kind == "id":
        role = ["If it marks the sequences, give ", Option("sequence", name), ". "]
    what = {"nested": "nested data", "id": "an id"}.get(kind, kind)
    raise OptionError(
        f"X: column {name!r} looks like {what}, which an HMM cannot model. ",
        *role,
        f"Drop it if it is no feature. If it is one, give it a family in emissions={{{name!r}: "
        "...}, which HMM and ConditionedHMM take",
    )


def _check_numbers(values: pd.Series) -> None:
    if values.dtype.kind in "fiub":
        return
    try:
        as_numbers(values, "X")
    except ValueError as error:
        raise ValueError(
            f"{error}. If it marks the sequences, name it with sequence=; for categories, "
            "use emissions='auto', which HMM and ConditionedHMM take"
        ) from None
