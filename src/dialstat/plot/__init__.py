"""Plots of results. Each draws on `ax`, or on a new figure, and returns the axes.

They need matplotlib: ``pip install 'dialstat[plot]'``.
"""

try:
    import matplotlib  # noqa: F401
except ModuleNotFoundError as error:
    error.add_note("dialstat.plot needs matplotlib: pip install 'dialstat[plot]'")
    raise

from dialstat.plot._hmm import states, transition
from dialstat.plot._intervals import diagnosis, draws, intervals, learning_curve
from dialstat.plot._quality import confusion, dialogue
from dialstat.plot._rules import rollout, tree

__all__ = [
    "confusion",
    "diagnosis",
    "dialogue",
    "draws",
    "intervals",
    "learning_curve",
    "rollout",
    "states",
    "transition",
    "tree",
]
