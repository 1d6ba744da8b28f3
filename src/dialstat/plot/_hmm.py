"""Plots of hidden Markov models."""

from collections.abc import Hashable, Iterable
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from dialstat._core.checks import count
from dialstat._core.columns import as_numbers, column
from dialstat._core.tables import as_frame, is_table, select
from dialstat.plot._style import COLOURS, INK, axes, plain

_MOST_AVERAGED = 2000  # rows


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


def transition(
    model: Any, X: Any, covariate: Hashable, source: int, target: int, *, ax: Axes | None = None
) -> Axes:
    """Draw the probability of one transition against a covariate.

    Each value of the covariate is given to all rows of X in turn, and the probabilities are
    averaged. So the other covariates keep the values that they have there.

    Parameters
    ----------
    model : HMM or GMMHMM
        Fitted with `covariates`.
    X : DataFrame or array_like
        Rows such as it was fitted on. A number is drawn from its 1st to its 99th percentile.
    covariate : column name
        One of the model's covariates.
    source, target : int
        The states that the transition leaves and enters.
    ax : Axes, optional
        Where to draw; by default on a new figure.

    Returns
    -------
    Axes
        The axes drawn on.
    """
    known = model.covariates_
    if covariate not in known:
        raise ValueError(f"covariate must be one of the model's, {[*known]}, got {covariate!r}")
    last = len(model.transmat_) - 1
    source, target = count("source", source, 0, last), count("target", target, 0, last)
    table = as_frame(X, "X") if is_table(X) else pd.DataFrame(X)
    rows = select(table, known, "X").dropna()
    if (values := known[covariate]) is None:
        seen = as_numbers(rows[covariate], "X")
        values = np.unique(seen)
        low, high = np.percentile(seen, [1, 99])
        values = values if len(values) <= 2 else np.linspace(low, high, 50)
    rows, chances = rows.sample(min(len(rows), _MOST_AVERAGED), random_state=0), []
    for value in values:
        rows[covariate] = value
        chances.append(model.transition_probabilities(rows)[:, source, target].mean())
    ax = axes(ax, width=6, height=3.5)
    if known[covariate] is None and len(values) > 2:
        ax.plot(values, chances, color=COLOURS[0])
    else:
        ax.bar(range(len(values)), chances, tick_label=[*map(plain, values)], color=COLOURS[0])
    ax.set(xlabel=plain(covariate), ylabel=f"Chance of going from state {source} to {target}")
    ax.set_ylim(bottom=0)
    return ax
