"""Plots of a policy's rule, and of its rollout."""

from collections.abc import Iterator
from itertools import count
from textwrap import wrap
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from dialstat._core.formatting import bracket
from dialstat.plot._style import COLOURS, INK, axes, legend, plain

if TYPE_CHECKING:
    from dialstat.mdp import PolicyModel, Rollout, TreeNode

_COLUMN, _ROW = 2.3, 0.75  # inches for each level of a tree, and for each leaf
_LETTERS, _LINES, _POINTS = 22, 3, 9  # the most that a node's box holds, and their size


def tree(model: "PolicyModel", *, ax: Axes | None = None) -> Axes:
    """Draw a tree from left to right: its tests, and each leaf's action and share of the log.

    Parameters
    ----------
    model : PolicyModel
        From `dialstat.mdp.policy_tree`. Long tests are cut short here, but not in its `rule`.
    ax : Axes, optional
        Where to draw; by default on a new figure. A figure that holds nothing else grows to fit.

    Returns
    -------
    Axes
        The axes drawn on.
    """
    if (root := getattr(model, "tree", None)) is None:
        raise ValueError("model must be a tree, as mdp.policy_tree learns one")
    depths = list(_depths(root))
    width, height = _COLUMN * (max(depths) + 1), _ROW * len(depths)
    ax = axes(ax, width=width, height=height)
    if isinstance(ax.figure, Figure) and len(ax.figure.axes) == 1:
        ax.figure.set_size_inches(
            *np.maximum(ax.figure.get_size_inches(), (width, height)).tolist()
        )
        fits = 1.0
    else:
        fits = min(
            1, ax.bbox.width / ax.figure.dpi / width, ax.bbox.height / ax.figure.dpi / height
        )
    rows = count()
    colours: dict[object, str] = {}

    def write(x: float, y: float, lines: list[str], face: object, edge: str) -> None:
        box = {"boxstyle": "round,pad=0.35", "facecolor": face, "edgecolor": edge}
        text = "\n".join(map(plain, lines))
        ax.text(x, y, text, ha="center", va="center", size=_POINTS * fits, color=INK, bbox=box)

    def draw(node: "TreeNode", depth: int) -> float:
        if node.yes is None or node.no is None:
            colour = colours.setdefault(node.action, COLOURS[len(colours) % len(COLOURS)])
            share = "under 1%" if node.share < 0.005 else f"{node.share:.0%}"
            lines = [*_wrapped(node.action, _LINES - 1), f"{share} of logged turns"]
            write(depth, row := next(rows), lines, _tint(colour), colour)
            return row
        ends = {"yes": draw(node.yes, depth + 1), "no": draw(node.no, depth + 1)}
        for answer, end in ends.items():
            ax.plot([depth, depth, depth + 1], [sum(ends.values()) / 2, end, end], color="0.6")
            ax.text(depth + 0.5, end, answer, ha="center", va="bottom", size=_POINTS * fits)
        write(depth, middle := sum(ends.values()) / 2, _wrapped(node.test, _LINES), "white", "0.6")
        return middle

    draw(root, 0)
    ax.set(xlim=(-0.5, max(depths) + 0.5), ylim=(len(depths) - 0.5, -0.5))
    ax.set_axis_off()
    return ax


def _depths(node: "TreeNode") -> Iterator[int]:
    """Each leaf's."""
    if node.yes is None or node.no is None:
        yield 0
    else:
        yield from (1 + depth for side in (node.yes, node.no) for depth in _depths(side))


def _wrapped(label: object, lines: int) -> list[str]:
    """Cut in the middle if need be, as a test ends in its threshold."""
    found = wrap(str(label), _LETTERS)
    if len(found) > lines:
        found = [*found[: lines - 1], f"…{str(label)[1 - _LETTERS :]}"]
    return found


def _tint(colour: str) -> tuple[float, ...]:
    """Opaque, so that it hides the line beneath."""
    return tuple(0.85 + 0.15 * part for part in to_rgb(colour))


def rollout(step: "Rollout", *, ax: Axes | None = None) -> Axes:
    """Draw a policy's gain against the share at which it acts, with the share that was chosen.

    Parameters
    ----------
    step : Rollout
        From `PolicyModel.rollout`. The dots are the shares that it judged.
    ax : Axes, optional
        Where to draw; by default on a new figure.

    Returns
    -------
    Axes
        The axes drawn on.
    """
    points, ax, colour = step.to_frame(), axes(ax), COLOURS[0]
    share, gain, low, high = ([0, *points[name]] for name in ("share", "estimate", "low", "high"))
    ax.fill_between(share, low, high, color=colour, alpha=0.17, linewidth=0)
    ax.plot(share, gain, ".-", color=colour, linewidth=2, markersize=9, clip_on=False)
    ax.axhline(0, color=INK, linestyle="--", linewidth=1)
    label = f"{'Certified' if step.certified else 'Not certified'} at {step.share:.0%}"
    ax.plot(
        [step.share] * 2,
        [step.gain.low, step.gain.high],
        color=COLOURS[2 if step.certified else 1],
        linewidth=2.5,
        label=f"{label}: {bracket(step.gain)}",
    )
    legend(ax)
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.set(
        xlim=(0, 1.02 * share[-1]),
        xlabel=f"Share of {step.unit}s at which the policy acts",
        ylabel=f"Gain for a dialogue ({100 * step.gain.level:g}% band)",
    )
    return ax
