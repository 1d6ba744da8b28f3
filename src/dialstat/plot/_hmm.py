"""Plots of hidden Markov models."""

from collections.abc import Hashable, Iterable
from itertools import cycle
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from dialstat._core.columns import as_numbers, column
from dialstat._core.tables import as_frame, is_table
from dialstat.plot._style import COLOURS, INK, axes, plain

if TYPE_CHECKING:
    pass


def states(
    model: Any, X: Any, *, columns: Iterable[Hashable] | None = None, ax: Axes | None = None
) -> Axes:
    """Draw one sequence's numbers, over bands that show its decoded states.

    Parameters
    ----------
    model : HMM, GMMHMM or ConditionedHMM
        A fitted model. For a `ConditionedHMM`, the bands show its labels.
    X : DataFrame or array_like
        The rows of one sequence, in order.
    columns : column names, optional
        What to draw; by default the first three columns that are not categorical.
    ax : Axes, optional
        Where to draw; by default on a new figure.

    Returns
    -------
    Axes
        The axes drawn on.
    """
    table = as_frame(X, "X") if is_table(X) else pd.DataFrame(X)
    if model.sequence is not None and (n := column(table, model.sequence, "X").nunique()) != 1:
        raise ValueError(f"X must hold one sequence, but holds {n}")
    path, found = pd.factorize(model.predict(X, [len(table)]), sort=True)
    if not is_table(X):
        table.columns = list(model.emissions_)
    if columns is None:
        columns = [name for name in model.emissions_ if name not in model.categories_][:3]
    ax = axes(ax, height=3.5)
    firsts = np.flatnonzero(np.diff(path, prepend=-1))
    spans = np.column_stack([firsts - 0.5, np.diff(firsts, append=len(path))]).tolist()
    shown = [
        ax.broken_barh(
            [span for span, state in zip(spans, path[firsts], strict=True) if state == k],
            (0, 1),
            transform=ax.get_xaxis_transform(),
            facecolor=COLOURS[k % len(COLOURS)],
            hatch=[None, "//", ".."][k // len(COLOURS) % 3],
            alpha=0.3,
        )
        for k in range(len(found))
    ]
    labels, lines = [f"State {plain(state)}" for state in found], []
    for name, style in zip(columns, cycle(["-", "--", ":"]), strict=False):
        values = as_numbers(column(table, name, "columns"), "columns")
        lines += ax.plot(values, style, color=INK, linewidth=1.2)
        labels.append(plain(name))
    ax.set(xlim=(-0.5, len(path) - 0.5), xlabel="Row")
    ax.legend([*shown, *lines], labels, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    return ax
