"""Draw the dialogues that people are to rate."""

import os
import re
from collections.abc import Hashable, Sequence
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dialstat._core.arrays import Indices, Seed
from dialstat._core.checks import count, generator
from dialstat._core.columns import column
from dialstat._core.errors import Option, OptionError
from dialstat._core.files import atomic
from dialstat._core.tables import FIRST
from dialstat.quality.encoding._dialogues import Dialogues
from dialstat.quality.encoding._sheets import DESIGN
from dialstat.quality.encoding._text import as_texts
from dialstat.quality.trouble._features import party_columns

_MOST_ROWS = 100_000
_LONGEST_TEXT, _LONGEST_CELL = 5000, 32_000  # characters; a cell holds 32,767
_WIDTH, _LINE, _TALLEST = 110, 15, 409  # characters, points a line, and points a row can have
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\ud800-\udfff]")


def rating_sheet(
    frame: Any,
    n: int,
    *,
    by: Any = None,
    path: str | os.PathLike[str] | None = None,
    scale: tuple[int, int] = (1, 5),
    text: Sequence[Hashable] = (),
    sequence: Hashable = "dialogue",
    order: Hashable | None = None,
    rng: Seed = None,
) -> pd.DataFrame:
    """Draw a random sample of dialogues for people to rate.

    Once its ratings are filled in, pass the whole sheet as the ratings of `compare_groups`, or as
    `dialogue_ratings` to `html_report`, `evaluate` or `QualityEstimator.fit`. They check its ids,
    and comparisons allow for how it was drawn.

    Parameters
    ----------
    frame : pandas, Polars or PyArrow table
        A row an exchange.
    n : int
        The number of dialogues in all, up to 100,000.
    by : column name, array-like or Series by dialogue, optional
        Each group, such as a bot, gets an equal part of them, or all that it has. The sheet does
        not name the groups, so that the rater cannot favour one.
    path : str or path, optional
        Also write it to this new .xlsx workbook, which needs the `cli` extra.
    scale : (int, int)
        The worst rating and the best.
    text : sequence of column names
        What to show of each exchange. By default, the user's turn and the system's.
    sequence : hashable
        The column or index level that names the dialogue.
    order : hashable or False, optional
        As for `QualityEstimator`.
    rng : int or Generator, optional
        Seeds the draw.

    Returns
    -------
    DataFrame
        A row a dialogue, in random order, so that a sheet that is left half done is a random sample
        too: `dialogue`, `conversation`, and an empty `rating` and `notes`. The other columns, which
        a workbook hides, hold its `chance` of being drawn, the size of the log, and the scale.

    Examples
    --------
    >>> frame = pd.DataFrame({"dialogue": range(50), "user": "Hi", "system": "Hello"})
    >>> print(rating_sheet(frame, 10, rng=0)["conversation"][0])
    user: Hi
    system: Hello
    """
    n, rng, (low, high) = count("n", n, most=_MOST_ROWS), generator(rng), _scale(scale)
    if path is not None and Path(path).suffix.lower() != ".xlsx":
        raise ValueError(f"a rating sheet is a workbook, so {path} must end in .xlsx")
    if path is not None and Path(path).exists():
        raise FileExistsError(f"{path} exists, and may hold ratings: remove it, or name another")
    log = Dialogues.of(frame, sequence)
    groups, names = log.groups(by)
    if n < len(names):
        raise ValueError(f"n is {n}, but each of the {len(names)} groups needs a dialogue")
    sizes = np.bincount(groups)
    parts = _equal_parts(n, sizes)
    shuffled = rng.permutation(len(groups))
    ranks = pd.Series(shuffled).groupby(groups[shuffled]).cumcount().to_numpy()
    drawn = rng.permutation(shuffled[ranks < parts[groups[shuffled]]])
    sheet = pd.DataFrame(
        {"dialogue": log.names[drawn], "conversation": _conversations(log, drawn, text, order)}
    )
    design = (parts / sizes)[groups[drawn]], len(groups), low, high
    sheet = sheet.assign(rating=np.nan, notes="", **dict(zip(DESIGN, design, strict=True)))
    if path is not None:
        with atomic(path) as draft:
            draft.write_bytes(_workbook(sheet, low, high))
    return sheet


def _scale(scale: Any) -> tuple[int, int]:
    ends = np.asarray(scale)
    if ends.shape != (2,) or ends.dtype.kind not in "iu" or ends[0] >= ends[1]:
        raise ValueError(f"scale must be two whole numbers, the lower first; got {scale!r}")
    return int(ends[0]), int(ends[1])


def _equal_parts(n: int, sizes: Indices) -> Indices:
    """What a small group cannot take goes to the larger ones."""
    parts = np.zeros_like(sizes)
    for done, group in enumerate(np.argsort(sizes, kind="stable")):
        parts[group] = min(sizes[group], n // (len(sizes) - done))
        n -= parts[group]
    return parts


def _conversations(log: Dialogues, drawn: Indices, text: Any, order: Any) -> list[str]:
    frame, shown = log.frame, [text] if isinstance(text, str) else list(text)
    if not shown:
        if not (found := party_columns(frame, (), ())):
            problem = "the table has no columns 'user' and 'system' to show. Name its own in "
            raise OptionError(problem, Option("text"))
        opener = found.get(frame.attrs.get(FIRST, ""))
        shown = sorted((x for x in frame if x in found.values()), key=lambda x: x != opener)
    chosen = log.sequences.in_time(frame, order).take(drawn)
    rows = frame.iloc[chosen.gather(np.arange(len(frame)))]
    texts = [(name, as_texts(column(rows, name, "text"))) for name in shown]
    staff = rows["handover"].fillna(False).astype(bool) if "handover" in rows else None
    exchanges = []
    for at in range(len(rows)):
        lines = [f"{name}: {_cut(x[at], _LONGEST_TEXT)}" for name, x in texts if x[at].strip()]
        lines += ["(handed over to a person)"] * bool(staff is not None and staff.iloc[at])
        exchanges.append(_UNPRINTABLE.sub("", "\n".join(lines)))
    spans = zip(chosen.starts, chosen.lengths, strict=True)
    return [_cut("\n".join(exchanges[at : at + size]), _LONGEST_CELL) for at, size in spans]


def _cut(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[:most]} [cut short]"


def _workbook(sheet: pd.DataFrame, low: int, high: int) -> bytes:
    import xlsxwriter

    with xlsxwriter.Workbook(archive := BytesIO(), {"in_memory": True}) as book:
        page, top = book.add_worksheet("Ratings"), {"valign": "top", "text_wrap": True}
        plain, field = book.add_format(top), book.add_format(top | {"bg_color": "#FFF8DC"})
        page.write_row(0, 0, sheet.columns, book.add_format({"bold": True, "bottom": 1}))
        for place, width in enumerate([16, _WIDTH, 10, 40]):
            page.set_column(place, place, width, plain)
        page.set_column(4, sheet.shape[1] - 1, options={"hidden": True})
        page.freeze_panes(1, 0)
        for row, (name, said, _, _, *design) in enumerate(sheet.itertuples(index=False), 1):
            n_lines = sum(len(line) // _WIDTH + 1 for line in said.split("\n"))
            page.set_row(row, min(_LINE * (n_lines + 1), _TALLEST))
            page.write_string(row, 0, str(name))  # as text, which no spreadsheet runs or rounds
            page.write_string(row, 1, said)
            page.write_blank(row, 2, None, field)
            page.write_row(row, 4, design)
        rule = {"validate": "integer", "criteria": "between", "minimum": low, "maximum": high}
        hint = f"Rate the whole conversation from {low} (worst) to {high} (best). Go in order."
        page.data_validation(1, 2, len(sheet), 2, rule | {"input_message": hint})
    return archive.getvalue()
