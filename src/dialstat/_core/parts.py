"""A table that is read in parts, each of whole dialogues, must give the whole table's result."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np

from dialstat._core.arrays import Indices

SAMPLE_ROWS = 4096  # that stand for the table in judgements of its columns
_IN_A_PART = ContextVar("in_a_part", default=False)


@contextmanager
def as_part() -> Iterator[None]:
    """No column is refused as unlike training's: one part may hold all of a table's odd rows."""
    token = _IN_A_PART.set(True)
    try:
        yield
    finally:
        _IN_A_PART.reset(token)


def in_a_part() -> bool:
    return _IN_A_PART.get()


def spaced(n_rows: int, most: int) -> Indices:
    """At most so many evenly spaced rows, from the first."""
    return np.arange(min(n_rows, most)) * n_rows // min(n_rows, most)


def in_proportion(sizes: Sequence[int], n_sampled: Sequence[int]) -> Indices:
    """Which rows of the parts' samples, laid end to end, give each part its share of the whole."""
    rows, samples = np.cumsum([0, *sizes]), np.cumsum([0, *n_sampled])
    places = np.interp(spaced(rows[-1], SAMPLE_ROWS), rows, samples)
    return (places + 1e-6).astype(np.intp)
