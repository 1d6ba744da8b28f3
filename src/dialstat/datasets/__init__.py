"""Readers of public corpora, and simulators whose truth is known."""

from dialstat.datasets.corpora import (
    read_deep_thought,
    read_gesture_phase,
    read_lego,
    read_occupancy,
    read_uss,
)
from dialstat.datasets.process import Process, tutoring
from dialstat.datasets.ratings import quality_model, simulate_ratings
from dialstat.datasets.truths import KINDS, random_process

__all__ = [
    "KINDS",
    "Process",
    "quality_model",
    "random_process",
    "read_deep_thought",
    "read_gesture_phase",
    "read_lego",
    "read_occupancy",
    "read_uss",
    "simulate_ratings",
    "tutoring",
]
