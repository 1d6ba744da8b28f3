"""Python work on a pool of threads, whenever it is asked for."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any


def pooled_map(work: Callable[[Any], Any], items: Sequence[Any], n_threads: int) -> list[Any]:
    """The result of each item, in order. `work` must bear being done twice."""
    with ThreadPoolExecutor(n_threads) as pool:
        try:
            results = pool.map(work, items)
        except RuntimeError:  # no pool takes work once the main thread has ended, but others go on
            results = None
    return list(map(work, items) if results is None else results)
