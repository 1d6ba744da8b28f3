"""A rating sheet that comes back filled in: its checks, its ratings, and how it was drawn."""

import re
import unicodedata
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from dialstat._core.arrays import Floats
from dialstat._core.columns import NO_NUMBER
from dialstat._core.sequences import Sequences
from dialstat._core.tables import as_frame, by_id, is_table
from dialstat.quality.encoding._text import as_text, as_texts

DESIGN = ["chance", "drawn_from", "lowest", "highest"]  # the hidden columns
_RATER = re.compile(r"rating[_\d]*|rating_(?!.*(note|comment|reason|why)).*")
_CHECKED_ROWS, _CHECKED_LETTERS = 3, 40  # of each dialogue, and of each text
_FILLED = "as rating_sheet wrote it"


@dataclass(frozen=True, eq=False)
class RatedSample:
    ratings: Any  # by dialogue, with a column for each rater if there are several
    chances: Floats  # of each dialogue, that it was drawn; NaN for those that were not
    drawn_from: int
    scale: tuple[float, float]

    @classmethod
    def of(cls, sheet: Any, frame: pd.DataFrame, sequences: Sequences, names: pd.Index) -> Self:
        """`names` are those of the table's dialogues."""
        sheet = as_frame(sheet, "sheet").rename(columns=_plain).replace("", None).dropna(how="all")
        if lost := [name for name in ["dialogue", *DESIGN] if name not in sheet]:
            raise ValueError(f"the rating sheet has lost its column {lost[0]!r}: keep it {_FILLED}")
        if sheet["dialogue"].hasnans:
            raise ValueError(f"a row of the rating sheet names no dialogue: keep the ids {_FILLED}")
        sheet = sheet.set_index("dialogue")
        design = sheet[DESIGN].apply(_numbers)
        if (added := ~design["chance"].between(0, 1, "right") | design.isna().any(axis=1)).any():
            raise ValueError(
                f"dialogue {sheet.index[added].tolist()[0]!r} is in the rating sheet, but was not "
                "drawn for it, and would bias the comparison. Remove its row"
            )
        if len(design[DESIGN[1:]].drop_duplicates()) > 1:
            raise ValueError("the rating sheet has rows of different logs or scales: use one sheet")
        drawn_from, low, high = design[DESIGN[1:]].iloc[0].tolist()
        raters = [x for name, x in sheet.items() if _RATER.fullmatch(str(name)) and x.count()]
        ratings = pd.DataFrame({i: _on_scale(x, low, high).array for i, x in enumerate(raters)})
        if not ratings.count().any():
            raise ValueError("the rating sheet has no rating yet: fill in its column 'rating'")
        rows = pd.Series(np.arange(len(sheet)), sheet.index)
        remedy = "Was the sheet drawn from another export, or an id changed?"
        rows = by_id(rows, names, "the rating sheet", remedy=remedy).fillna(-1).to_numpy(np.intp)
        if "conversation" in sheet:
            _check_texts(sheet["conversation"], rows, frame, sequences)
        ratings = ratings.reindex(rows).set_axis(names).squeeze("columns")
        chances = np.append(design["chance"], np.nan)[rows]
        return cls(ratings, chances, int(drawn_from), (low, high))

    def weights(self) -> Floats:
        """The number of dialogues that each drawn one stands for."""
        if len(self.chances) > self.drawn_from:
            raise ValueError(
                f"the rating sheet was drawn from {self.drawn_from:,} dialogues, and cannot stand "
                f"for these {len(self.chances):,}. Use the log that it was drawn from"
            )
        return 1 / self.chances


def is_sheet(given: Any) -> bool:
    columns = list(getattr(given, "column_names", given.columns)) if is_table(given) else []
    columns = list(map(_plain, columns))
    return "drawn_from" in columns or ("conversation" in columns and "rating" in columns)


def _plain(name: Any) -> str:
    return str(name).strip().casefold().replace(" ", "_")


def _numbers(cells: pd.Series) -> pd.Series:
    """As a spreadsheet may save them, with decimal commas too."""
    return pd.to_numeric(cells.astype(str).str.strip().str.replace(",", "."), errors="coerce")


def _on_scale(cells: pd.Series, low: float, high: float) -> pd.Series:
    ratings, texts = _numbers(cells).astype(float), cells.astype(str).str.strip()
    skipped = cells.isna() | texts.str.fullmatch(f"(?i){NO_NUMBER}|")
    if (wrong := ~(ratings.between(low, high) | skipped).to_numpy()).any():
        raise ValueError(
            f"the rating sheet gives dialogue {cells.index[wrong].tolist()[0]!r} the rating "
            f"{texts[wrong].iloc[0]!r:.80}, which is no number from {low:g} to {high:g}"
        )
    return ratings


def _check_texts(shown: pd.Series, rows: Any, frame: pd.DataFrame, sequences: Sequences) -> None:
    """Ids can all be valid and still be wrong: another export's, or sorted without their rows."""
    texts = as_texts(shown)
    columns = [x for x in frame if 2 * sum(f"\n{x}: " in f"\n{t}" for t in texts) > len(texts)]
    places, starts = sequences.gather(np.arange(len(frame))), sequences.starts
    for at in np.flatnonzero(rows >= 0):
        own = places[starts[at] :][: min(sequences.lengths[at], _CHECKED_ROWS)]
        read = _letters(texts[rows[at]])
        for said in (as_text(frame[name].iloc[row]) for name in columns for row in own):
            if _letters(said[:_CHECKED_LETTERS]) not in read:
                raise ValueError(
                    f"dialogue {shown.index.tolist()[rows[at]]!r} says {said!r:.60} in the table, "
                    "but not in the rating sheet. Was the sheet drawn from another export, or one "
                    "of its columns sorted alone?"
                )


def _letters(text: str) -> str:
    """What no spreadsheet changes. Excel writes a control character as _x000D_."""
    text = unicodedata.normalize("NFD", re.sub("_x[0-9A-F]{4}_", "", text))
    return re.sub(r"[\W_]+", "", text).casefold()
