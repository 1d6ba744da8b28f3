"""Columns that give the rating away, such as a second rater's or the rating in words."""

import re
from collections.abc import Collection, Hashable

import numpy as np
import pandas as pd
from scipy.special import bdtr

from dialstat._core.arrays import Flags, Indices
from dialstat._core.columns import NO_NUMBER
from dialstat._core.names import is_named

_RATING = re.compile(
    r"(?!.*\b(prev|previous|last|prior|past|judge|llm|model|auto|predicted|mean|avg)\b)"
    r"(.* )?(rating|rater|annotator|csat)\d*( .*)?"
)
_BLANK = re.compile(f"(?i){NO_NUMBER}|un(rated|labell?ed)|not rated|")
_TELLING = 3  # gaps in unrated rows, where a feature would have had values
_CHANCE, _CHANCE_OF_NONE = 1e-3, 0.05
_COMMONEST = 5  # values, among which a word for a gap would be


def leaks(
    frame: pd.DataFrame,
    rated: list[Flags],
    dialogues: Indices,
    kept: Collection[Hashable] = (),
    own: Hashable = None,
) -> list[Hashable]:
    """The columns, other than those `kept`, that rated rows have and the others mostly lack.

    `rated` has the rows of each kind of rating.
    Where all rows are rated that cannot show, so a name such as `rater_2` tells instead. The
    ratings' `own` name does not: that column would be gone already, if it held them.
    """
    columns = [(name, values) for name, values in frame.items() if name not in kept]
    if not (partial := [rows for rows in rated if np.count_nonzero(~rows) >= _TELLING]):
        return [name for name, _ in columns if name != own and is_named(name, _RATING)]
    filled = ((name, _filled(values)) for name, values in columns)
    return [name for name, x in filled if any(_leaks(x, rows, dialogues) for rows in partial)]


def _leaks(filled: Flags, rated: Flags, dialogues: Indices) -> bool:
    if not rated.any() or not _follows(filled, rated):
        return False
    # A feature of last turns alone, where ratings are too, is there in unrated dialogues as well.
    held, rated = (np.bincount(dialogues, rows) > 0 for rows in (filled, rated))
    return not held[~rated].any() or _follows(held, rated)


def _follows(filled: Flags, rated: Flags) -> bool:
    expected = filled[rated].mean() * np.count_nonzero(~rated)
    found = np.count_nonzero(filled[~rated])
    if expected < _TELLING or found >= expected / 2:
        return False
    # A rare value, such as an error code, may fall among the rated rows by chance.
    chance = bdtr(found, np.count_nonzero(filled), 1 - rated.mean())
    return bool(chance < (_CHANCE if found else _CHANCE_OF_NONE))


def _filled(values: pd.Series) -> Flags:
    filled = values.notna().to_numpy()
    if values.dtype.kind != "O":
        return filled
    texts = values.astype(str)
    common = texts[:: len(texts) // 1000 + 1].value_counts().index[:_COMMONEST]
    return filled & ~texts.isin([x for x in common if _BLANK.fullmatch(x.strip())]).to_numpy()
