"""An order of dialogues by their content, so that no result depends on their ids or places."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.util import hash_array

from dialstat._core.arrays import Codes, Indices
from dialstat._core.categories import factorize
from dialstat._core.columns import as_numbers, column
from dialstat._core.people import People
from dialstat._core.ratings import Votes
from dialstat._core.sequences import Sequences
from dialstat.quality.encoding._text import as_texts


def reordered(
    order: Indices, sequences: Sequences, people: People, given: dict[str, Any]
) -> tuple[Sequences, Codes, dict[str, Any]]:
    """The dialogues in that order, each one's person, and the labels that `take_labels` gave."""
    if (ratings := given["dialogue_ratings"]) is not None:
        given = given | {"dialogue_ratings": ratings.iloc[order]}
    return sequences.take(order), pd.factorize(people.codes[order])[0].astype(np.int32), given


def canonical_order(
    frame: pd.DataFrame,
    sequences: Sequences,
    people: People,
    kinds: Mapping[Hashable, str],
    given: Any,
) -> Indices:
    """The dialogues by a hash of the columns in `kinds`, then of their ratings and people."""
    rows = np.zeros(len(frame), np.uint64)
    for name, kind in kinds.items():
        values = column(frame, name, "X")
        if kind == "text":
            rows += hash_array(as_texts(values), categorize=False)
        elif kind == "category":
            rows += hash_array(factorize(values)[0].astype(np.int64) + 1)
        elif kind == "number":  # by rank, which no change of units moves
            ranks = np.unique(as_numbers(values, "X"), return_inverse=True)[1]
            rows += hash_array(ranks + 1)
    votes = Votes.of(given["dialogue_ratings"] if given["y"] is None else given["y"])
    labels = np.bincount(votes.rows, votes.codes + 1, len(votes.index)).astype(np.uint64)
    labels = labels if given["y"] is None else _of_dialogues(labels, sequences)
    least = np.minimum.reduceat(sequences.gather(rows), sequences.starts)
    contents, theirs = _of_dialogues(rows, sequences), np.zeros(people.size, np.uint64)
    np.add.at(theirs, people.codes, hash_array(contents + labels))
    return np.lexsort((people.codes, theirs[people.codes], labels, contents, least))


def _of_dialogues(rows: NDArray[np.uint64], sequences: Sequences) -> NDArray[np.uint64]:
    placed = sequences.gather(rows) + hash_array(sequences.turns)
    return np.add.reduceat(hash_array(placed), sequences.starts)
