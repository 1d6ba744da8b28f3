"""Readers of public corpora, and simulators whose truth is known."""

from dialstat.datasets.corpora import (
    read_deep_thought,
    read_gesture_phase,
    read_lego,
    read_occupancy,
    read_uss,
)

__all__ = [
    "read_deep_thought",
    "read_gesture_phase",
    "read_lego",
    "read_occupancy",
    "read_uss",
]
