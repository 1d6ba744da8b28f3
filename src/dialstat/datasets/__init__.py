"""Readers of public corpora, and simulators whose truth is known."""

from dialstat.datasets.chats import simulate_chats
from dialstat.datasets.corpora import (
    read_deep_thought,
    read_gesture_phase,
    read_lego,
    read_occupancy,
    read_uss,
)
from dialstat.datasets.hidden import World
from dialstat.datasets.process import Process, tutoring
from dialstat.datasets.ratings import quality_model, simulate_ratings
from dialstat.datasets.truths import KINDS, random_process
from dialstat.datasets.worlds import WORLDS, icu_sepsis, world

__all__ = [
    "KINDS",
    "WORLDS",
    "Process",
    "World",
    "icu_sepsis",
    "quality_model",
    "random_process",
    "read_deep_thought",
    "read_gesture_phase",
    "read_lego",
    "read_occupancy",
    "read_uss",
    "simulate_chats",
    "simulate_ratings",
    "tutoring",
    "world",
]
