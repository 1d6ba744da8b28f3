"""Share blocks of NumPy and SciPy work among threads."""

from collections.abc import Callable, Sequence
from functools import cache
from threading import Lock
from typing import Any

from threadpoolctl import ThreadpoolController

from dialstat._core.pool import pooled_map
from dialstat.kernels import thread_count

_FEW_ROWS = 8192  # are done before threads could help
_libraries = cache(ThreadpoolController)
_sharing = Lock()  # BLAS has one limit for the process, so one call at a time may set it


def in_threads(work: Callable[[Any], Any], blocks: Sequence[Any], n_rows: int) -> list[Any]:
    """The result of each block of a table of `n_rows`, in order.

    BLAS gets one thread meanwhile. Its own threads gain little on such small products, and go on
    spinning afterwards, on the cores that the next kernel needs.
    """
    if n_rows <= _FEW_ROWS or not blocks or not _sharing.acquire(blocking=False):
        return list(map(work, blocks))
    try:
        with _libraries().limit(limits=1, user_api="blas"):
            return pooled_map(work, blocks, thread_count())
    finally:
        _sharing.release()
