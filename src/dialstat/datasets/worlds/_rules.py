"""What the worlds' rules are written with."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from dialstat._core.arrays import Floats
from dialstat.datasets.hidden import Branches
from dialstat.datasets.process import Process


def flag(chance: float) -> list[tuple[float, int]]:
    return [(chance, 1), (1 - chance, 0)]


def may_end(branches: Branches, ending: float, final: float = 0) -> Iterator[Any]:
    for chance, reward, change in branches:
        yield chance * (1 - ending), reward, change
        yield chance * ending, reward + final, None


def won_or_lost(process: Process, chances: Floats) -> Process:
    """The process in which an end pays 1, with these (A, S) chances, and nothing else pays."""
    ends = np.arange(len(process.states) + 1) == len(process.states)
    return replace(process, rewards=0.5 * ends, stake=0.5, success=chances)
