"""What all plots share: their colours, axes and legends, and users' text as text."""

from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

if TYPE_CHECKING:
    pass

# Okabe and Ito's colours, which stay apart under colour blindness.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
INK = "0.2"


def axes(ax: Axes | None, *, width: float = 7.5, height: float = 4.5) -> Axes:
    if ax is None:
        from matplotlib import pyplot

        _, ax = pyplot.subplots(figsize=(width, height), layout="constrained")
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def shade(ax: Axes, shares: ArrayLike, centres: tuple[Any, Any], label: str) -> None:
    x, y = (np.append(at - 0.5, at[-1] + 0.5) for at in centres)
    mesh = ax.pcolormesh(x, y, shares, cmap="Blues", vmin=0, vmax=1)
    ax.figure.colorbar(mesh, ax=ax, label=label, pad=0.02)
    ax.spines[:].set_visible(False)
    ax.tick_params(length=0)


def whole_ticks() -> MaxNLocator:
    return MaxNLocator(integer=True, steps=[1, 2, 5, 10], min_n_ticks=1)


def legend(ax: Axes, *entries: Any) -> None:
    """Above the data, where it hides none of them."""
    ax.legend(*entries, loc="lower left", bbox_to_anchor=(0, 1), ncols=2, frameon=False)


def plain(label: object) -> str:
    """A user's label, safe from being read as mathematics."""
    if isinstance(label, float):  # ratings with gaps are read as floats
        label = str(label).removesuffix(".0")
    return "".join(c if c.isprintable() else " " for c in str(label)).replace("$", r"\$")
