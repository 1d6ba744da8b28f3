"""Plots of predicted ratings."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from dialstat._core.columns import column
from dialstat._core.sequences import Sequences
from dialstat._core.tables import aligned, as_frame, is_table
from dialstat.plot._style import COLOURS, INK, axes, legend, plain, shade, whole_ticks

if TYPE_CHECKING:
    pass


def dialogue(model: Any, X: Any, y: ArrayLike | None = None, *, ax: Axes | None = None) -> Axes:
    """Draw one dialogue's predicted quality, over each rating's probability at each exchange.

    Parameters
    ----------
    model : estimator
        A fitted classifier with `predict_proba`.
    X : DataFrame or array_like
        The rows of one dialogue, in order.
    y : array_like, optional
        Their true ratings, missing where there are none.
    ax : Axes, optional
        Where to draw; by default on a new figure.

    Returns
    -------
    Axes
        The axes drawn on.
    """
    y, X = aligned(y, X, "y"), as_frame(X, "X") if is_table(X) else X
    sequence = getattr(model, "sequence", None)
    if sequence is not None and (n := column(X, sequence, "sequence").nunique()) != 1:
        raise ValueError(f"X must hold one dialogue, but holds {n}")
    places = getattr(model, "values_", None)  # words are in alphabetical order, not the scale's
    rising = np.arange(len(model.classes_)) if places is None else places.argsort()
    classes, turns = pd.Index(model.classes_[rising]), _turns(model, X)
    if y is not None:
        rated = pd.Series(y).dropna()
        if len(pd.Series(y)) != len(X) or not rated.isin(classes).all():
            raise ValueError(f"y needs a value for each row of X: one of {list(classes)}, or none")
    ax = axes(ax, height=3.5)
    rows = turns.argsort()
    chances, predicted = model.predict_proba(X)[rows], classes.get_indexer(model.predict(X))[rows]
    shade(ax, chances.T[rising], (turns[rows], np.arange(len(classes))), "Probability")
    ax.step(turns[rows], predicted, where="mid", color=COLOURS[4], lw=2.5, label="Predicted")
    if y is not None:
        known = pd.Series(y).notna().to_numpy()
        places = classes.get_indexer(rated)
        ax.plot(turns[known], places, "o", color="white", markeredgecolor="black", label="Rated")
    legend(ax)
    ax.set_yticks(range(len(classes)), map(plain, classes))
    ax.xaxis.set_major_locator(whole_ticks())
    ax.set(xlabel="Exchange", ylabel="Rating")
    return ax


def _turns(model: Any, X: Any) -> Any:
    """Each row's place in its dialogue, from 1, in the order in which the model reads them."""
    if not hasattr(model, "sequence"):
        return np.arange(1, len(X) + 1)
    sequences = Sequences.for_model(model, X, [len(X)], fitting=False)
    return sequences.scatter(sequences.turns) + 1


def confusion(counts: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Draw a confusion matrix, shaded by each row's shares so that rare ratings show.

    Parameters
    ----------
    counts : DataFrame
        True ratings down and predicted ones across, as `Evaluation.confusion` gives.
    ax : Axes, optional
        Where to draw; by default on a new figure.

    Returns
    -------
    Axes
        The axes drawn on.
    """
    ax, values = axes(ax, width=5.5), counts.to_numpy()
    shares = values / np.maximum(values.sum(axis=1, keepdims=True), 1)
    down, across = map(np.arange, values.shape)
    shade(ax, shares, (across, down), "Share of the true rating")
    for (row, col), n in np.ndenumerate(values):
        colour = "white" if shares[row, col] > 0.55 else INK
        ax.text(col, row, f"{n:,}", ha="center", va="center", color=colour)
    ax.set_xticks(across, map(plain, counts.columns))
    ax.set_yticks(down, map(plain, counts.index))
    ax.set(xlabel="Predicted", ylabel="True", aspect="equal", ylim=(len(down) - 0.5, -0.5))
    return ax
