"""Labels as codes, the Markov chain over them, and the rule that decides among them."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.types import infer_dtype
from sklearn.utils.validation import column_or_1d

from dialstat._core.arrays import Codes, Floats
from dialstat._core.categories import Categories, factorize
from dialstat._core.sequences import Sequences

MAX_LABELS = 1000
UNKNOWN = -1
_TELLING = 50  # pairs of neighbouring rows


def encode_labels(
    y: Any, n_rows: int, classes: NDArray[Any] | None = None
) -> tuple[Codes, NDArray[Any]]:
    """Codes of y (UNKNOWN where it is missing), and the sorted classes unless they are given."""
    if y is None:
        raise ValueError("fit requires y to be passed, but the target y is None")
    if not isinstance(y, pd.Series | pd.Categorical):
        y = column_or_1d(np.asarray(y, dtype=object if isinstance(y, list) else None), warn=True)
    if len(y) != n_rows:
        raise ValueError(f"y has {len(y)} labels, but X has {n_rows} rows")
    codes, names = label_codes(pd.Series(y))
    if classes is not None:
        known = Categories(classes).codes(pd.Series(names))
        if (known < 0).any():
            raise ValueError(f"y holds {names[known.argmin()]!r}, a label that was not in training")
        return np.append(known, np.int32(UNKNOWN))[codes], classes
    if len(names) == 0:
        raise ValueError("y has no labels: every one is missing")
    if names.dtype.kind == "f" and not np.isfinite(names).all():
        raise ValueError("y contains infinity")
    if len(names) > MAX_LABELS or (names.dtype.kind == "f" and (names * 2 % 1).any()):
        raise ValueError(
            f"y looks continuous, with {len(names)} distinct values. Labels are classes: "
            f"at most {MAX_LABELS}, and if they are numbers then whole or half"
        )
    return as_sorted(codes, names)


def as_sorted(codes: Codes, names: NDArray[Any]) -> tuple[Codes, NDArray[Any]]:
    """With words in alphabetical order, as scikit-learn's scorers take probabilities to be."""
    order = names.argsort() if infer_dtype(names) == "string" else np.arange(len(names))
    return np.append(order.argsort(), UNKNOWN).astype(np.int32)[codes], names[order]


def refuse_coded_gaps(y: Any, sequences: Sequences) -> None:
    """`cross_val_predict` codes labels from 0, and gives the missing ones the last code.

    Unlike a label, that code keeps to dialogues of its own, or else does not persist.
    """
    if not isinstance(y, np.ndarray) or y.dtype != np.intp or y.shape != (sequences.lengths.sum(),):
        return
    if y.min() != 0 or not 2 <= (last := y.max()) < MAX_LABELS:
        return
    codes, later = sequences.gather(y), sequences.turns[1:] > 0
    before, after = codes[:-1][later], codes[1:][later]
    was, now = before == last, after == last
    rated = ~was & ~now
    if min(was.sum(), rated.sum()) < _TELLING:
        return
    changes = (before != after)[rated].mean()
    by_chance = 1 - np.square(np.bincount(after[rated]) / rated.sum()).sum()
    apart = (was == now).all() and changes * min(was.sum(), rated.sum()) > 10
    fleeting = changes < 0.6 * by_chance and 0 < (~was).mean() * 0.9 < (~now[was]).mean()
    if apart or fleeting:
        raise ValueError(
            f"y's last class, {last}, looks like the code that cross_val_predict gives to missing "
            "ratings. Use quality.evaluate, whose `probabilities` are held out too. If it is a "
            "rating, pass y as a pandas Series"
        )


def label_codes(labels: pd.Series) -> tuple[Codes, NDArray[Any]]:
    """Each row's code, UNKNOWN where it is missing, and the distinct labels in their order."""
    codes, found = factorize(labels)
    names = np.asarray(found)
    if names.dtype == object and infer_dtype(names) != "string":
        names = np.asarray(pd.Index(names).infer_objects())
    return codes, names


def label_shares(labels: Codes, n_labels: int, weights: Floats | None = None) -> Floats:
    counts = np.bincount(labels + 1, weights, minlength=n_labels + 1)[1:]
    return counts / counts.sum()


def count_label_chain(
    labels: Codes, lengths: NDArray[np.intp], n_labels: int, weights: Floats | None = None
) -> tuple[Floats, Floats]:
    """First-label and transition probabilities, each row smoothed by one count of the shares."""
    before = np.roll(labels, 1).astype(np.intp)
    before[Sequences(lengths).starts] = n_labels
    known = (before >= 0) & (labels >= 0)
    cells, each = (before * n_labels + labels)[known], None if weights is None else weights[known]
    counts = np.bincount(cells, each, (n_labels + 1) * n_labels).reshape(-1, n_labels)
    smoothed = counts + label_shares(labels, n_labels, weights)
    chances = smoothed / smoothed.sum(axis=1, keepdims=True)
    return chances[-1], chances[:-1]


def decide(probabilities: Floats, shares: Floats, balance: float) -> NDArray[np.intp]:
    """The likeliest label at `balance` 0; at 1, the rule that maximises mean recall."""
    return (probabilities / shares**balance).argmax(axis=-1)
