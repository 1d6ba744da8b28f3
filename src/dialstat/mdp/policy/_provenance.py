"""Whether a policy was taught by the dialogues that are to judge it."""

from zlib import crc32

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dialstat.mdp._experience import Experience

Prints = NDArray[np.uint64]


def same_steps(first: Experience, second: Experience) -> bool:
    """Whether they are one log, on whatever states."""
    if first.source and second.source and first.source.log is second.source.log:
        return True
    parts = ("action", "reward", "weight", "user")
    return all(np.array_equal(*(getattr(e.data.steps, p) for e in (first, second))) for p in parts)


def shared_dialogues(judge: Experience, teacher: Experience) -> int:
    """About how many dialogues two logs share; 0 if no more are alike than chance explains."""
    if judge.data.turn is None or teacher.data.turn is None:
        return 0
    ours, theirs = _prints(judge), _prints(teacher)
    distinct, copies = np.unique(ours, return_counts=True)
    alike = np.count_nonzero(np.isin(theirs, distinct[copies == 1]))
    # Good and Turing's chance that a fresh dialogue repeats one that has been seen just once.
    if alike > 5 + 6 * np.count_nonzero(copies == 2) * len(theirs) / len(ours):
        return int(alike)
    if not (judge.source and teacher.source):
        return 0
    # Short dialogues are often alike, and then only their ids can tell.
    our_ids, their_ids = _ids(judge), _ids(teacher)
    if not (our_ids.is_unique and their_ids.is_unique):
        return 0
    at = our_ids.get_indexer(their_ids)
    ours, theirs = ours[at[at >= 0]], theirs[at >= 0]
    unlike, by_chance = (np.count_nonzero(ours != x) for x in (theirs, np.sort(theirs)))
    return len(ours) if unlike <= 1 and by_chance >= 12 else 0


def _prints(experience: Experience) -> Prints:
    """A hash of each dialogue's actions and rewards."""
    steps, turn = experience.data.steps, experience.data.turns
    names = np.array(
        [crc32(str(action).encode()) for action in experience.actions], dtype=np.uint64
    )
    moves = names[steps.action] + (turn.astype(np.uint64) << np.uint64(32))
    mixed = pd.util.hash_array(pd.util.hash_array(moves) ^ (steps.reward + 0.0).view(np.uint64))
    return np.add.reduceat(mixed, np.flatnonzero(turn == 0))


def _ids(experience: Experience) -> pd.Index:
    assert experience.source is not None
    log = experience.source.log
    return log._ids[log._dialogue[log._turn == 0]].to_flat_index()
