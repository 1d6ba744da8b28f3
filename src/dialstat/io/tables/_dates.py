"""Texts as dates and times."""

import re
import warnings
from contextlib import suppress
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.tseries.api import guess_datetime_format

from dialstat._core.errors import Option, OptionError
from dialstat.io.tables._texts import Texts

_ISO = "ISO8601"
_YEAR_FIRST = r"\d{4}-"
_ZONED = r".*\d:\d\d.*(Z|[-+]\d\d(:?\d\d)?|UTC|GMT)"
_TIMES_OF_DAY = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f")


def read_dates(column: Texts, date_format: str | None) -> pd.DatetimeIndex:
    """In the given form, or else in the only one that fits them all."""
    first = str(column.texts[0])
    forms = [_ISO] if re.match(_YEAR_FIRST, first) else []
    if date_format:
        forms.insert(0, date_format)
    elif not forms:
        with warnings.catch_warnings(action="ignore"):
            forms = [guess_datetime_format(first, day) for day in (not first[:4].isdigit(), False)]
    readings = {form: _parsed(column, form) for form in forms if form}
    fits = [form for form, dates in readings.items() if not dates.hasnans]
    if not fits:
        unread = [dates.isna() for dates in readings.values()] or [~column.match(r"[-+.\d]+")]
        why = "but an order needs numbers or dates of one form; see "
        column.refuse(min(unread, key=np.sum), why, Option("date_format", date_format))
    if not date_format and (differ := readings[fits[0]] != readings[fits[-1]]).any():
        day, month = (Option("date_format", form) for form in fits)
        column.refuse(
            differ, "which may have the day or the month first: give ", day, " or ", month
        )
    return readings[fits[0]]


def _parsed(column: Texts, form: str) -> pd.DatetimeIndex:
    if form == _ISO:
        zone = "UTC" if column.starts_like(_ZONED) else None
        with suppress(pa.ArrowInvalid):  # Arrow is much quicker, but knows fewer forms
            return pd.DatetimeIndex(column.texts.cast(pa.timestamp("ns", zone)).to_pandas())
    texts = pd.Index(column.texts.to_pandas())
    if form == _ISO:  # pandas would take a stray number for a year
        texts = texts.where(texts.str.match(_YEAR_FIRST))
    zoned = bool(texts.str.fullmatch(_ZONED, na=False).any())
    read = partial(pd.to_datetime, texts, errors="coerce", utc=zoned)
    try:
        dates, day = read(format=form), re.sub(r"[T ,]+%[HI].*", "", form)
        for time in () if form == _ISO else _TIMES_OF_DAY:
            if dates.hasnans:  # spreadsheets leave out midnight, and seconds of 0
                dates = dates.where(dates.notna(), read(format=day + time))
    except (ValueError, re.error) as error:
        raise OptionError(Option("date_format"), f": {error}") from None
    return dates
