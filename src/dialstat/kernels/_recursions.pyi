from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dialstat.kernels._chains import Chain
from dialstat.kernels._checks import Codes, Floats
from dialstat.kernels._gaussians import Gaussians

class Task(IntEnum):
    SCORE = 0
    FILTER = 1
    DECODE = 2
    SMOOTH = 3
    MESSAGES = 4

def recurse(
    task: Task,
    chain: Chain,
    gaussians: Gaussians | None,
    frames: Floats,
    lengths: NDArray[np.intp],
    labels: Codes | None,
    n_threads: int | None,
    *,
    states: Floats | None = None,
    by_label: Floats | None = None,
    log_beta: Floats | None = None,
    paths: tuple[Codes | None, Codes | None] = (None, None),
    tally: bool = False,
    moments: bool = False,
) -> tuple[Any, ...]: ...
