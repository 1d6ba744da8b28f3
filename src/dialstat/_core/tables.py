"""The one way in for users' tables: pandas, Polars or PyArrow, and what goes with their rows."""

import re
import sys
import warnings
from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd

from dialstat._core.categories import Categories
from dialstat._core.columns import column

LEFTOVER_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__")
FIRST = "first_speaker"  # the key in the `attrs` of a transcript's exchanges: who opens each
_COPIES_ON_WRITE = int(pd.__version__.partition(".")[0]) >= 3
_TO_CONVERT = (pd.ArrowDtype, pd.SparseDtype, pd.Float32Dtype, pd.Float64Dtype)


def is_table(table: Any) -> bool:
    """Whether it is for `as_frame`. An array is no table: its columns go by place."""
    return isinstance(table, pd.DataFrame) or _foreign(table) is not None or is_dask(table)


def is_dask(table: Any) -> bool:
    """Whether it is a Dask DataFrame."""
    dask = sys.modules.get("dask.dataframe")
    return dask is not None and isinstance(table, dask.DataFrame)


def as_frame(table: Any, argument: str = "frame", *, keep: bool = False) -> pd.DataFrame:
    """A pandas frame of NumPy, nullable, categorical and text columns. Do not write into it.

    With `keep`, nothing that the user later does to `table` changes it.
    """
    if isinstance(table, pd.DataFrame):
        frame = table.copy(deep=not _COPIES_ON_WRITE) if keep else table
        for at, dtype in enumerate(table.dtypes.tolist()):
            if isinstance(dtype, _TO_CONVERT):
                frame = frame.copy(deep=False) if frame is table else frame
                frame.isetitem(at, as_series(frame.iloc[:, at]))
        return frame
    if is_dask(table):
        raise TypeError(
            f"{argument} is a Dask DataFrame, but this call needs all its rows in memory: "
            f"pass {argument}.compute(), or a sample of its dialogues"
        )
    try:
        found = _foreign(table)
    except nw.exceptions.DuplicateError as error:
        raise ValueError(f"{argument} has several columns of one name: {error}") from None
    if found is None:
        raise TypeError(
            f"{argument} must be a pandas DataFrame, or a Polars or PyArrow table, "
            f"got {type(table).__name__}"
        )
    found = found.collect() if isinstance(found, nw.LazyFrame) else found
    names = [name for name in found.columns if not LEFTOVER_INDEX.fullmatch(name)]
    columns = {name: _converted(found.get_column(name)) for name in names}
    return pd.DataFrame(columns, pd.RangeIndex(len(found)), copy=keep)


def as_list(values: pd.Series) -> list[Any]:
    """Python values, None where missing."""
    cells = np.array(values.array.astype(object))
    cells[pd.isna(values.array)] = None
    return cells.tolist()


def as_series(values: Any) -> Any:
    """Any library's column as a pandas Series, with `as_frame`'s dtypes. All else is left alone."""
    if isinstance(values, pd.Series):
        if not isinstance(values.dtype, _TO_CONVERT):
            return values
        if not isinstance(values.dtype, pd.ArrowDtype):
            return values.astype(getattr(values.dtype, "subtype", None) or values.dtype.type)
        converted = as_series(sys.modules["pyarrow"].array(values))
        return converted.set_axis(values.index).rename(values.name)
    if (arrow := sys.modules.get("pyarrow")) and isinstance(values, arrow.Array):
        values = arrow.chunked_array([values])
    if isinstance(values, np.ndarray) or not nw.dependencies.is_into_series(values):
        return values
    found = nw.from_native(values, series_only=True)
    return _converted(found).rename(found.name or None)


def as_record(row: Any, argument: str) -> Mapping[Any, Any] | None:
    """One row by column name, from a mapping, named tuple, Series or table; otherwise None."""
    if isinstance(row, Mapping):
        return row
    if isinstance(row, pd.Series):
        return dict(row.items())
    if hasattr(row, "_asdict"):
        return row._asdict()
    if not is_table(row):
        return None
    if len(frame := as_frame(row, argument)) != 1:
        raise ValueError(f"{argument} must be one row, but has {len(frame)}")
    return {name: values.iloc[0] for name, values in frame.items()}


def select(frame: pd.DataFrame, names: Iterable[Hashable], argument: str) -> pd.DataFrame:
    """These columns in this order, found by name even if the names are numbers."""
    if (names := list(names)) == frame.columns.tolist() and frame.columns.is_unique:
        return frame
    columns = {name: column(frame, name, argument).array for name in names}
    return pd.DataFrame(columns, frame.index, copy=False)


def aligned(values: Any, table: Any, argument: str) -> Any:
    """`values`, which has an entry for each row of the user's own `table`, in that table's order.

    A pandas object's labels are matched with the table's index, or with the column that its own
    index is named after. What has no labels, or is merely numbered from 0, goes by position, as
    does anything beside an array. Another library's column or table becomes a pandas one. The
    caller checks the length.
    """
    if hasattr(values, "__dask_graph__"):
        values = values.compute()
    labelled = isinstance(values, pd.Series | pd.DataFrame)
    values = as_frame(values, argument) if is_table(values) else as_series(values)
    if labelled and is_dask(table):
        table = pd.DataFrame(index=table.index.compute())
    elif labelled and is_table(table) and not isinstance(table, pd.DataFrame):
        if values.index.name is None and values.index.dtype.kind in "iu":
            return values  # row numbers, which only the pandas table that it came from had
        table = as_frame(table)
    if not (labelled and isinstance(table, pd.Series | pd.DataFrame)) or len(values) != len(table):
        return values
    own, rows = values.index, table.index
    if own.name is not None and own.name != rows.name and own.name in getattr(table, "columns", ()):
        rows = pd.Index(column(table, own.name, argument))
    elif rows.nlevels == own.nlevels + 1:  # `InteractionFeatures` adds the dialogue as a level
        rows = rows.droplevel(-1)
    if not own.equals(rows):
        values = values.iloc[_places(own, rows, argument)]
    return values if values.index is table.index else values.set_axis(table.index)


def _places(own: pd.Index, rows: pd.Index, argument: str) -> Any:
    """Where each of the table's `rows` is among an argument's `own` labels."""
    by_place = f"If its rows are already in the table's order, pass {argument}.to_numpy()"
    numbered = [x.name is None and x.equals(pd.RangeIndex(len(x))) for x in (own, rows)]
    known = own.isin(rows) if own.nlevels == rows.nlevels else np.zeros(len(own), bool)
    if known.all() and own.is_unique:
        if any(numbered):  # reset_index on one of the two would look just the same
            message = f"{argument} is in another order than the table, and is matched by its index"
            warnings.warn(f"{message}. {by_place}", stacklevel=4)
        return own.get_indexer(rows)
    if numbered[0]:
        return slice(None)
    at = own.duplicated().argmax() if known.all() else known.argmin()
    problem = "more than once" if known.all() else "which no row of the table has"
    raise ValueError(f"{argument} has the label {own.tolist()[at]!r}, {problem}. {by_place}")


def by_id(
    given: Any, ids: pd.Index, argument: str, *, spare: bool = False, remedy: str = ""
) -> Any:
    """A Series, table or dict by dialogue, in the order of `ids`; missing where it has none.

    An id that matches nothing is an error. With `spare`, it is one only if some dialogue is left
    without an entry, since it may then be that dialogue's, mistyped.
    """
    given = pd.Series(given) if isinstance(given, Mapping) else given
    if is_table(given) and ids.name in (given := as_frame(given, argument)):
        given = given.set_index(ids.name)
        given = given.iloc[:, 0] if given.shape[1] == 1 else given
    if not isinstance(given, pd.Series | pd.DataFrame):
        raise ValueError(
            f"{argument} must be a column's name, or a Series, DataFrame or dict by "
            f"dialogue; got {type(given).__name__}"
        )
    own = given.index
    if own.dtype == ids.dtype and own.dtype.kind in "iu":
        places = ids.get_indexer(own)
    else:
        places = Categories(ids).codes(own.to_series())
    if (again := pd.Index(places).duplicated() & (places >= 0)).any():
        raise ValueError(f"{argument} names dialogue {own[again].tolist()[0]!r} twice")
    rows = np.full(len(ids), -1)
    rows[places[places >= 0]] = np.flatnonzero(places >= 0)
    if len(strays := own[places < 0]) and not (spare and (rows >= 0).all()):
        more = f", nor are {len(strays) - 1:,} more of its ids" * (len(strays) > 1)
        remedy = remedy or (
            "Correct the ids, or pass only those that the table has: "
            f"{argument}[{argument}.index.isin(ids)]"
        )
        raise ValueError(
            f"{argument} names {strays.tolist()[0]!r}, which is no dialogue of the table{more}. "
            f"The table has ids such as {ids[np.argsort(rows >= 0, kind='stable')[:3]].tolist()}. "
            + remedy
        )
    return given.reset_index(drop=True).reindex(rows).set_axis(ids)


def _foreign(table: Any) -> Any:
    """A Polars or PyArrow table, wrapped; None for anything else."""
    if isinstance(table, np.ndarray | pd.Series):  # Narwhals is slow to say no
        return None
    if (arrow := sys.modules.get("pyarrow")) and isinstance(table, arrow.RecordBatch):
        table = arrow.Table.from_batches([table])
    known = nw.dependencies
    if known.is_into_dataframe(table) or known.is_polars_lazyframe(table):
        return nw.from_native(table)
    return None


def _converted(values: nw.Series[Any]) -> pd.Series:
    """Needs no PyArrow for Polars, and never takes whole numbers with gaps through floats."""
    dtype, gaps = values.dtype, values.null_count()
    if dtype in (nw.Categorical, nw.Enum):
        ordered = nw.is_ordered_categorical(values)
        labels = _converted(values.cat.get_categories()).dropna() if ordered else None
        if values.implementation.is_pyarrow():
            plain = values.to_native().to_pandas()  # Narwhals' own would fill the gaps
        else:
            plain = _converted(values.cast(nw.String))
        return plain.astype(pd.CategoricalDtype(labels, ordered))
    if dtype == nw.String:
        arrow = "pyarrow" in sys.modules
        return values.to_arrow().to_pandas() if arrow else pd.Series(values.to_numpy())
    if isinstance(dtype, nw.Datetime) and dtype.time_zone:
        utc = values.dt.convert_time_zone("UTC").dt.replace_time_zone(None).to_numpy()
        return pd.Series(utc).dt.tz_localize("UTC").dt.tz_convert(dtype.time_zone)
    if (dtype.is_integer() and dtype not in (nw.Int128, nw.UInt128)) or dtype == nw.Boolean:
        if not gaps:
            return pd.Series(values.to_numpy(), copy=False)
        filled = values.fill_null(False if dtype == nw.Boolean else 0).to_numpy()
        return pd.Series(pd.array(filled)).mask(values.is_null().to_numpy())
    if dtype.is_float() or dtype in (nw.Datetime, nw.Duration):
        return pd.Series(values.to_numpy(), copy=False)
    if str(getattr(native := values.to_native(), "type", "")).startswith("extension<pandas."):
        return native.to_pandas()  # periods or intervals, which Arrow would list as numbers
    return pd.Series(values.to_list(), dtype=object)
