"""A model's parameters one by one, as `summary` lists them and moves them."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np

from dialstat._core.arrays import Floats

BOUNDARY, FIXED, UNIDENTIFIED = "on the boundary", "fixed", "not identified"
FEWEST = 0.5  # a probability or rate with fewer expected events behind it is as good as 0


class Parameter(NamedTuple):
    """One cell of a fitted attribute."""

    label: tuple[str, str, str]  # what it is, of which state, and for which column or covariate
    letter: str  # of `params`
    attribute: str
    cell: int  # in the flattened attribute
    # A natural step in it and in the cells that must follow. Empty if it is one that only follows.
    change: dict[int, float]
    link: Literal["identity", "log", "logit"] = "identity"  # on which its interval is symmetric
    note: str = ""  # why it has no standard error
    widest: float = np.inf  # a larger standard error means that it is running off to infinity


def distribution(
    labels: Sequence[tuple[str, str, str]],
    letter: str,
    attribute: str,
    first_cell: int,
    chances: Floats,
    counts: Floats,
) -> Iterator[Parameter]:
    """Probabilities that sum to 1. The largest makes up for a change in any other."""
    largest, inside = int(chances.argmax()), (counts >= FEWEST) & (chances > 0)
    inside[largest] = False
    inside[largest] = inside.any()
    for j, label in enumerate(labels):
        note = (
            "" if inside[j] else FIXED if chances[j] == 0 or (chances > 0).sum() < 2 else BOUNDARY
        )
        change = {first_cell + j: chances[j], first_cell + largest: -chances[j]}
        yield Parameter(
            label, letter, attribute, first_cell + j, {} if j == largest else change, "logit", note
        )


def per_chance(counts: Floats, chances: Floats) -> Floats:
    """The gradient of the sum of counts × log(chances), which is 0 where those are."""
    return counts / np.where(chances > 0, chances, np.inf)
