"""What several people share is a pattern. What a few hold may be someone's details."""

from typing import Any

import numpy as np
import pandas as pd

from dialstat._core.arrays import Codes, Indices

MIN_DIALOGUES = 5


def holders(codes: Any, people: Codes) -> Indices:
    """The number of different people who hold each code."""
    size = int(people.max()) + 1
    return np.bincount(pd.unique(codes.astype(np.int64) * size + people) // size)
