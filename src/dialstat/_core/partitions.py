"""Dask DataFrames whose partitions hold whole dialogues. Dask is imported only for one."""

from collections.abc import Callable, Hashable, Iterable
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from dialstat._core.arrays import Indices
from dialstat._core.categories import factorize
from dialstat._core.parts import SAMPLE_ROWS, as_part, in_proportion, spaced
from dialstat._core.sequences import Sequences
from dialstat._core.tables import as_frame


class Survey(NamedTuple):
    """What the calling process knows of one partition."""

    names: pd.Series  # of its sequences
    lengths: Indices
    sample: pd.DataFrame  # evenly spaced rows
    extremes: pd.DataFrame  # the rows with each number's least, greatest and least whole value


class Partitions:
    """A Dask DataFrame that has been read once, and found to split no sequence.

    Attributes
    ----------
    parts, surveys : list
        Each partition as a delayed DataFrame, and what it holds.
    names : Series
        Of all sequences, in order of first appearance.
    sample : DataFrame
        Evenly spaced rows of the whole table, from its first.
    """

    def __init__(self, table: Any, sequence: Hashable | None, lengths: Any) -> None:
        import dask

        if sequence is None or lengths is not None:
            raise ValueError(
                "a Dask DataFrame needs a column that names its dialogues: give the model "
                "sequence=, and leave out lengths"
            )
        self.parts = table.to_delayed()
        most = max(SAMPLE_ROWS // len(self.parts), 8)
        self.surveys = dask.compute(*(dask.delayed(_survey)(x, sequence, most) for x in self.parts))
        self.sizes = [int(survey.lengths.sum()) for survey in self.surveys]
        if not any(self.sizes):
            raise ValueError("X has no rows: at least one is needed")
        self.names = joined(survey.names for survey in self.surveys)
        _refuse_split(self.names, [len(survey.names) for survey in self.surveys])
        samples = [survey.sample for survey in self.surveys]
        self.sample = joined(samples).iloc[in_proportion(self.sizes, list(map(len, samples)))]
        self._divisions = table.divisions if table.npartitions == len(self.parts) else None

    def delayed(self, function: Callable[..., Any], *arguments: Iterable[Any]) -> list[Any]:
        """``function(partition, *its arguments)`` of each partition; None for an empty one."""
        import dask

        shared = as_delayed(function)
        return [
            dask.delayed(_call)(shared, part, size, *map(as_delayed, own)) if size else None
            for part, size, *own in zip(self.parts, self.sizes, *arguments, strict=False)
        ]

    def results(self, function: Callable[..., Any], *arguments: Iterable[Any]) -> list[Any]:
        """As `delayed`, computed, and only of the partitions that have rows."""
        import dask

        return list(dask.compute(*(x for x in self.delayed(function, *arguments) if x is not None)))

    def array(self, function: Callable[[pd.DataFrame], Any]) -> Any:
        """A lazy array with a chunk for each partition, of a function that keeps the rows."""
        import dask.array
        from dask.highlevelgraph import HighLevelGraph

        empty, parts = self._lazy(function)
        name, others = f"joined-{parts[0].key}", empty.shape[1:]
        keys: Any = {(name, i, *[0] * len(others)): part.key for i, part in enumerate(parts)}
        graph = HighLevelGraph.from_collections(name, keys, parts)
        chunks = tuple(self.sizes), *((size,) for size in others)
        return dask.array.Array(graph, name, chunks, meta=empty)

    def frame(self, function: Callable[[pd.DataFrame], pd.DataFrame]) -> Any:
        """A lazy DataFrame, of a function whose rows are under the table's own index labels."""
        import dask.dataframe

        empty, parts = self._lazy(function)
        with dask.config.set({"dataframe.convert-string": False}):
            return dask.dataframe.from_delayed(parts, empty, self._divisions, verify_meta=False)

    def _lazy(self, function: Callable[[pd.DataFrame], Any]) -> tuple[Any, list[Any]]:
        empty = function(self.sample[:1])[:0]
        parts = self.delayed(function)
        return empty, [as_delayed(empty) if part is None else part for part in parts]


def as_delayed(value: Any) -> Any:
    """So that Dask neither looks inside it nor copies it for each task."""
    import dask

    return dask.delayed(value, traverse=False)


def joined(parts: Iterable[Any]) -> Any:
    """Series or frames, with the dtypes that Dask's `compute` would give them."""
    from dask.dataframe.dispatch import concat

    return concat([part for part in parts if len(part)])


def split(values: Any, sizes: list[int]) -> list[Any]:
    """Each partition's share of the values, or of None."""
    bounds = pairwise(accumulate(sizes, initial=0))
    return [None if values is None else values[start:stop] for start, stop in bounds]


def _survey(part: pd.DataFrame, sequence: Hashable, most: int) -> Survey:
    if not len(part := as_frame(part, "X")):
        return Survey(pd.Series([]), np.zeros(0, np.intp), part, part)
    sequences = Sequences.of(part, sequence)
    numeric = [x for _, x in part.items() if x.dtype.kind in "iufm" and x.notna().any()]
    numbers = [x.dt.total_seconds() if x.dtype.kind == "m" else x for x in numeric]
    extremes = [row for x in numbers for row in (x.argmin(), x.argmax(), (x % 1).argmax())]
    names = pd.Series(sequences.index, name=sequence)
    return Survey(names, sequences.lengths, part.take(spaced(len(part), most)), part.take(extremes))


def _call(function: Callable[..., Any], part: pd.DataFrame, size: int, *arguments: Any) -> Any:
    if len(part) != size:
        raise ValueError(f"a partition had {size} rows, but has {len(part)} when it is read again")
    with as_part():
        return function(part, *arguments)


def _refuse_split(names: pd.Series, counts: list[int]) -> None:
    codes = factorize(names)[0]
    if (again := pd.Series(codes).duplicated()).any():
        at = again.argmax()
        first, second = np.repeat(np.arange(len(counts)), counts)[codes == codes[at]][:2]
        raise ValueError(
            f"dialogue {names.iloc[[at]].tolist()[0]!r} of column {names.name!r} is split over "
            f"partitions {first} and {second}, but each partition must hold whole dialogues. "
            f"Use shuffle({names.name!r}), and then sort each partition by time"
        )
