"""Plots of results. Each draws on `ax`, or on a new figure, and returns the axes.

They need matplotlib: ``pip install 'dialstat[plot]'``.
"""

from collections.abc import Hashable, Iterable, Mapping
from itertools import cycle
from textwrap import fill
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from dialstat._core.columns import as_numbers, column
from dialstat._core.formatting import bracket
from dialstat._core.sequences import Sequences
from dialstat._core.tables import aligned, as_frame, is_table

try:
    from matplotlib.axes import Axes
    from matplotlib.text import Annotation
    from matplotlib.ticker import MaxNLocator
except ModuleNotFoundError as error:
    error.add_note("dialstat.plot needs matplotlib: pip install 'dialstat[plot]'")
    raise

if TYPE_CHECKING:
    from dialstat.mdp import Comparison, Diagnosis, Interval, LearningCurve

__all__ = ["confusion", "diagnosis", "dialogue", "draws", "intervals", "learning_curve", "states"]

# Okabe and Ito's colours, which stay apart under colour blindness.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_INK, _REWARD = "0.2", "Expected cumulative reward"
_MOST_BARS = 60


def intervals(
    results: "Comparison | Mapping[Any, Interval]",
    *,
    truth: Mapping[Any, float] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw intervals side by side.

    Parameters
    ----------
    results : Comparison, or dict of Interval
        The intervals by name. A comparison also shades its baseline's interval.
    truth : dict of float, optional
        True values to mark, by the same names, where a simulation gives them.
    ax : Axes, optional
        Where to draw; by default on a new figure.

    Returns
    -------
    Axes
        The axes drawn on.
    """
    named = results if isinstance(results, Mapping) else getattr(results, "intervals", None)
    if not named:
        raise ValueError("results must be a Comparison, or map at least one name to an Interval")
    if unknown := [name for name in truth or () if name not in named]:
        raise ValueError(f"truth: no interval is named {unknown[0]!r}")
    ax = _axes(ax, height=1.2 + 0.55 * len(named))
    if not isinstance(results, Mapping):
        baseline = named[results.baseline]
        ax.axvspan(baseline.low, baseline.high, color="0.93", zorder=0)
    for row, found in enumerate(named.values()):
        ax.plot([found.low, found.high], [row, row], color=_COLOURS[0], linewidth=2.5)
        ax.plot(found.estimate, row, "o", color=_COLOURS[0], markersize=8, markeredgecolor="white")
        ax.annotate(
            bracket(found),
            (found.estimate, row),
            xytext=(0, 7),
            textcoords="offset points",
            ha="center",
            color=_INK,
            fontsize="small",
        )
    if truth:
        rows = [list(named).index(name) for name in truth]
        ax.plot(list(truth.values()), rows, "D", color=_COLOURS[1], label="True value")
        _legend(ax)
    ax.set_yticks(range(len(named)), map(_plain, named))
    kinds = {f"{100 * found.level:.4g}%" for found in named.values()}
    ax.set(
        ylim=(len(named) - 0.5, -0.7), xlabel=f"{_REWARD} ({', '.join(sorted(kinds))} intervals)"
    )
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)
    return ax


def diagnosis(found: "Diagnosis", *, ax: Axes | None = None) -> Axes:
    """Draw a policy's gain by each method, above the findings that say which to believe.

    Parameters
    ----------
    found : Diagnosis
        From `PolicyModel.diagnose`.
    ax : Axes, optional
        Where to draw; by default on a new figure.

    Returns
    -------
    Axes
        The axes drawn on.
    """
    # The doubly robust interval is often so wide that it would squash the others.
    others = [gain for name, gain in found.gains.items() if name != "doubly_robust"]
    low, high = min(0, *(gain.low for gain in others)), max(0, *(gain.high for gain in others))
    margin = 0.25 * (high - low) or 1
    ax = intervals(found.gains, ax=_axes(ax, height=5.5))
    ax.set_xlim(low - margin, high + margin)
    for label in ax.texts:
        assert isinstance(label, Annotation)
        label.xy = np.clip(label.xy[0], low, high), label.xy[1]
    ax.axvline(0, color=_INK, linestyle="--", linewidth=1, zorder=0)
    ax.set_xlabel(ax.get_xlabel().replace(_REWARD, "Gain"))
    text = "\n".join(fill(_plain(line), 88, subsequent_indent="   ") for line in found.findings)
    below = {"xytext": (0, -42), "textcoords": "offset points", "va": "top"}
    ax.annotate(text, (0, 0), xycoords="axes fraction", color=_INK, fontsize="small", **below)  # type: ignore[arg-type]
    return ax


def learning_curve(
    curve: "LearningCurve",
    *,
    crossover: tuple[Hashable, Hashable] | None = None,
    rule: str = "bounds",
    ax: Axes | None = None,
) -> Axes:
    """Draw each feature set's estimate and band as users are added.

    Parameters
    ----------
    curve : LearningCurve
        From `dialstat.mdp.learning_curve`.
    crossover : (better, worse), optional
        Mark where the first of these sets takes a lasting lead, if it does.
    rule : {"bounds", "paired"}, default "bounds"
        As in `LearningCurve.crossover`.
    ax : Axes, optional
        Where to draw; by default on a new figure.

    Returns
    -------
    Axes
        The axes drawn on.
    """
    size = None if crossover is None else curve.crossover(*crossover, rule=rule)
    ax, lines, names = _axes(ax), [], []
    for i, (name, points) in enumerate(curve.to_frame().groupby("features", sort=False)):
        colour, users = _COLOURS[i % len(_COLOURS)], points["users"]
        ax.fill_between(users, points["low"], points["high"], color=colour, alpha=0.17, linewidth=0)
        lines += ax.plot(users, points["estimate"], ".-", color=colour, linewidth=2)
        names.append(_plain(name))
    if size is not None:
        lines.append(ax.axvline(size, color=_INK, linestyle="--", linewidth=1))
        names.append(f"Crossover at {size:,} users")
    _legend(ax, lines, names)
    ax.xaxis.set_major_locator(_whole_ticks())
    ax.set(xlabel="Users", ylabel=f"{_REWARD} ({100 * curve.level:g}% bands)")
    ax.margins(x=0.01)
    return ax


def draws(results: "Interval | Mapping[Any, Interval]", *, ax: Axes | None = None) -> Axes:
    """Draw the distribution of an interval's draws, darker between its bounds.

    Parameters
    ----------
    results : Interval, or dict of Interval
        One interval, or several by name to lay over each other.
    ax : Axes, optional
        Where to draw; by default on a new figure.

    Returns
    -------
    Axes
        The axes drawn on.
    """
    named = results if isinstance(results, Mapping) else {results.method: results}
    if not named:
        raise ValueError("results must be an Interval, or map at least one name to one")
    ax, handles, names = _axes(ax), [], []
    for i, (name, found) in enumerate(named.items()):
        colour, samples = _COLOURS[i % len(_COLOURS)], found.samples
        if np.ptp(samples) > 1e-9 * abs(samples).max():
            bars = min(int(np.sqrt(len(samples))), _MOST_BARS)
            heights, edges = np.histogram(samples, bars, density=True)
            ax.stairs(heights, edges, color=colour, fill=True, alpha=0.15)
            inner = edges.clip(found.low, found.high)
            ax.stairs(heights, inner, color=colour, fill=True, alpha=0.35)
        handles.append(ax.axvline(found.estimate, color=colour, linewidth=2))
        names.append(f"{_plain(name)}: {bracket(found)} at {100 * found.level:.4g}%")
    _legend(ax, handles, names)
    ax.set(xlabel=_REWARD, yticks=[])
    ax.spines["left"].set_visible(False)
    return ax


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
    ax = _axes(ax, height=3.5)
    rows = turns.argsort()
    chances, predicted = model.predict_proba(X)[rows], classes.get_indexer(model.predict(X))[rows]
    _shade(ax, chances.T[rising], (turns[rows], np.arange(len(classes))), "Probability")
    ax.step(turns[rows], predicted, where="mid", color=_COLOURS[4], lw=2.5, label="Predicted")
    if y is not None:
        known = pd.Series(y).notna().to_numpy()
        places = classes.get_indexer(rated)
        ax.plot(turns[known], places, "o", color="white", markeredgecolor="black", label="Rated")
    _legend(ax)
    ax.set_yticks(range(len(classes)), map(_plain, classes))
    ax.xaxis.set_major_locator(_whole_ticks())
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
    ax, values = _axes(ax, width=5.5), counts.to_numpy()
    shares = values / np.maximum(values.sum(axis=1, keepdims=True), 1)
    down, across = map(np.arange, values.shape)
    _shade(ax, shares, (across, down), "Share of the true rating")
    for (row, col), n in np.ndenumerate(values):
        colour = "white" if shares[row, col] > 0.55 else _INK
        ax.text(col, row, f"{n:,}", ha="center", va="center", color=colour)
    ax.set_xticks(across, map(_plain, counts.columns))
    ax.set_yticks(down, map(_plain, counts.index))
    ax.set(xlabel="Predicted", ylabel="True", aspect="equal", ylim=(len(down) - 0.5, -0.5))
    return ax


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
    ax = _axes(ax, height=3.5)
    firsts = np.flatnonzero(np.diff(path, prepend=-1))
    spans = np.column_stack([firsts - 0.5, np.diff(firsts, append=len(path))]).tolist()
    shown = [
        ax.broken_barh(
            [span for span, state in zip(spans, path[firsts], strict=True) if state == k],
            (0, 1),
            transform=ax.get_xaxis_transform(),
            facecolor=_COLOURS[k % len(_COLOURS)],
            hatch=[None, "//", ".."][k // len(_COLOURS) % 3],
            alpha=0.3,
        )
        for k in range(len(found))
    ]
    labels, lines = [f"State {_plain(state)}" for state in found], []
    for name, style in zip(columns, cycle(["-", "--", ":"]), strict=False):
        values = as_numbers(column(table, name, "columns"), "columns")
        lines += ax.plot(values, style, color=_INK, linewidth=1.2)
        labels.append(_plain(name))
    ax.set(xlim=(-0.5, len(path) - 0.5), xlabel="Row")
    ax.legend([*shown, *lines], labels, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    return ax


def _axes(ax: Axes | None, *, width: float = 7.5, height: float = 4.5) -> Axes:
    if ax is None:
        from matplotlib import pyplot

        _, ax = pyplot.subplots(figsize=(width, height), layout="constrained")
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def _shade(ax: Axes, shares: ArrayLike, centres: tuple[Any, Any], label: str) -> None:
    x, y = (np.append(at - 0.5, at[-1] + 0.5) for at in centres)
    mesh = ax.pcolormesh(x, y, shares, cmap="Blues", vmin=0, vmax=1)
    ax.figure.colorbar(mesh, ax=ax, label=label, pad=0.02)
    ax.spines[:].set_visible(False)
    ax.tick_params(length=0)


def _whole_ticks() -> MaxNLocator:
    return MaxNLocator(integer=True, steps=[1, 2, 5, 10], min_n_ticks=1)


def _legend(ax: Axes, *entries: Any) -> None:
    """Above the data, where it hides none of them."""
    ax.legend(*entries, loc="lower left", bbox_to_anchor=(0, 1), ncols=2, frameon=False)


def _plain(label: object) -> str:
    """A user's label, safe from being read as mathematics."""
    if isinstance(label, float):  # ratings with gaps are read as floats
        label = str(label).removesuffix(".0")
    return "".join(c if c.isprintable() else " " for c in str(label)).replace("$", r"\$")
