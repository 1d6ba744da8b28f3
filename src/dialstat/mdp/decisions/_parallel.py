"""Independent tasks on joblib's workers."""

import sys
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from joblib import Parallel, delayed
from tqdm import tqdm

T = TypeVar("T")
QUIET_SECONDS = 0.5


def spread(
    task: Callable[[Any], T], items: Sequence[Any], n_jobs: int | None, description: str
) -> list[T]:
    """Run on joblib's active backend, with a progress bar on a terminal or in a notebook."""
    hidden = False if "ipykernel" in sys.modules else None  # None: unless on a terminal
    with tqdm(items, desc=description, disable=hidden, delay=QUIET_SECONDS, leave=False) as shown:
        return Parallel(n_jobs=n_jobs)(delayed(task)(item) for item in shown)
