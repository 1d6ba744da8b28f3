"""Plots of policies' intervals."""

from collections.abc import Hashable, Mapping
from textwrap import fill
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.text import Annotation

from dialstat._core.formatting import bracket
from dialstat.plot._style import COLOURS, INK, axes, legend, plain, whole_ticks

if TYPE_CHECKING:
    from dialstat.mdp import Comparison, Diagnosis, Interval, LearningCurve

_REWARD = "Expected cumulative reward"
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
    ax = axes(ax, height=1.2 + 0.55 * len(named))
    if not isinstance(results, Mapping):
        baseline = named[results.baseline]
        ax.axvspan(baseline.low, baseline.high, color="0.93", zorder=0)
    for row, found in enumerate(named.values()):
        ax.plot([found.low, found.high], [row, row], color=COLOURS[0], linewidth=2.5)
        ax.plot(found.estimate, row, "o", color=COLOURS[0], markersize=8, markeredgecolor="white")
        ax.annotate(
            bracket(found),
            (found.estimate, row),
            xytext=(0, 7),
            textcoords="offset points",
            ha="center",
            color=INK,
            fontsize="small",
        )
    if truth:
        rows = [list(named).index(name) for name in truth]
        ax.plot(list(truth.values()), rows, "D", color=COLOURS[1], label="True value")
        legend(ax)
    ax.set_yticks(range(len(named)), map(plain, named))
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
    ax = intervals(found.gains, ax=axes(ax, height=5.5))
    ax.set_xlim(low - margin, high + margin)
    for label in ax.texts:
        assert isinstance(label, Annotation)
        label.xy = np.clip(label.xy[0], low, high), label.xy[1]
    ax.axvline(0, color=INK, linestyle="--", linewidth=1, zorder=0)
    ax.set_xlabel(ax.get_xlabel().replace(_REWARD, "Gain"))
    text = "\n".join(fill(plain(line), 88, subsequent_indent="   ") for line in found.findings)
    below = {"xytext": (0, -42), "textcoords": "offset points", "va": "top"}
    ax.annotate(text, (0, 0), xycoords="axes fraction", color=INK, fontsize="small", **below)  # type: ignore[arg-type]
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
    ax, lines, names = axes(ax), [], []
    for i, (name, points) in enumerate(curve.to_frame().groupby("features", sort=False)):
        colour, users = COLOURS[i % len(COLOURS)], points["users"]
        ax.fill_between(users, points["low"], points["high"], color=colour, alpha=0.17, linewidth=0)
        lines += ax.plot(users, points["estimate"], ".-", color=colour, linewidth=2)
        names.append(plain(name))
    if size is not None:
        lines.append(ax.axvline(size, color=INK, linestyle="--", linewidth=1))
        names.append(f"Crossover at {size:,} users")
    legend(ax, lines, names)
    ax.xaxis.set_major_locator(whole_ticks())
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
    ax, handles, names = axes(ax), [], []
    for i, (name, found) in enumerate(named.items()):
        colour, samples = COLOURS[i % len(COLOURS)], found.samples
        if np.ptp(samples) > 1e-9 * abs(samples).max():
            bars = min(int(np.sqrt(len(samples))), _MOST_BARS)
            heights, edges = np.histogram(samples, bars, density=True)
            ax.stairs(heights, edges, color=colour, fill=True, alpha=0.15)
            inner = edges.clip(found.low, found.high)
            ax.stairs(heights, inner, color=colour, fill=True, alpha=0.35)
        handles.append(ax.axvline(found.estimate, color=colour, linewidth=2))
        names.append(f"{plain(name)}: {bracket(found)} at {100 * found.level:.4g}%")
    legend(ax, handles, names)
    ax.set(xlabel=_REWARD, yticks=[])
    ax.spines["left"].set_visible(False)
    return ax
