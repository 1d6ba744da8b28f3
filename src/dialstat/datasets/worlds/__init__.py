"""Simulated worlds whose logs are like real ones: the state hides something that matters."""

from collections.abc import Callable
from functools import cache
from os import PathLike

import numpy as np
import pandas as pd

from dialstat._core.checks import choice
from dialstat.datasets.hidden import World
from dialstat.datasets.process import Process
from dialstat.datasets.worlds import _confounded, _hidden_state, _interacting, _mixed, _set_aside
from dialstat.datasets.worlds._rules import won_or_lost

_BUILDERS: dict[str, Callable[[], World]] = {
    name.replace("_", " "): build
    for module in (_hidden_state, _interacting, _confounded, _mixed, _set_aside)
    for name, build in vars(module).items()
    if getattr(build, "__module__", None) == module.__name__
}
WORLDS = tuple(_BUILDERS)


@cache
def world(name: str) -> World:
    """A simulated world in which every policy's true value is known.

    Parameters
    ----------
    name : str
        One of `WORLDS`. The manual's page on calibration says what each one hides.

    Returns
    -------
    World
        Its `simulate` gives a log, and its `value` the truth.

    Examples
    --------
    >>> from dialstat import datasets
    >>> list(datasets.world("patience").simulate(100, rng=0))
    ['dialogue', 'noisy', 'action', 'reward']
    """
    return _BUILDERS[choice("name", name, *WORLDS)]()


def icu_sepsis(path: str | PathLike[str]) -> World:
    """ICU-Sepsis (Choudhary, Gupta and Thomas, RLC 2024), seen only through a patient's severity.

    Its 25 treatments are grouped into three doses of fluid. The old system gives half its weight
    to the clinicians' own choice, and half to chance, by the logged column ``usual``.

    Parameters
    ----------
    path : str or path
        That project's ``dynamics.npz``, which does not come with dialstat.

    Returns
    -------
    World
        Whose state is the quartile of the SOFA score.
    """
    with np.load(path) as file:
        n = len(file["d_0"]) - 3  # then come death, survival and an end that only loops
        moves, expert = file["tx_mat"][:n].transpose(1, 0, 2), file["expert_policy"][:n]
        start, severity = file["d_0"][:n], pd.qcut(file["sofa_scores"][:n], 4, labels=False)
    groups = np.split(np.arange(25), [5, 15])
    moves = np.array([moves[group].mean(axis=0) for group in groups])
    ending, usual = moves[..., n:].sum(axis=2), np.add.reduceat(expert, [0, 5, 15], 1).argmax(1)
    transitions = np.concatenate([moves[..., :n], ending[..., None]], axis=2)
    states = pd.DataFrame({"severity": severity, "usual": usual})
    process = Process(states, ("none", "some", "much"), transitions, start)
    process = won_or_lost(process, moves[..., n + 1] / np.maximum(ending, 1e-300))
    return World(process, ["severity"], 1, 0.5 * np.eye(3)[usual] + 0.5 / 3, {"usual": 0})
