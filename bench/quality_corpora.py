"""The public corpora of bench/quality_tables.py, in the forms that published results use."""

import shelve
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import rel_entr

from dialstat import quality
from dialstat.quality.encoding._embedding import Encoder

TURNS = ["system", "user"]
ENCODER = "Xenova/all-MiniLM-L6-v2"
_CACHE = Path.home() / ".cache/dialstat-bench/all-MiniLM-L6-v2"


def encoder(texts):
    """ENCODER's vectors, kept on disk so that each text is encoded once in all runs."""
    known = _known()
    if new := [text for text in texts if text not in known]:
        known.update(zip(new, Encoder(ENCODER)(new), strict=True))
        with shelve.open(_CACHE) as stored:
            stored["vectors"] = known
    return np.array([known[text] for text in texts])


@cache
def _known():
    _CACHE.parent.mkdir(parents=True, exist_ok=True)
    with shelve.open(_CACHE) as stored:
        return stored.get("vectors", {})


def uss_with_overall(folder, corpus):
    """Text alone, with each dialogue's OVERALL as its last row; the votes; and each row's split."""
    rows, votes = [], []
    blocks = (folder / "uss" / f"{corpus}.txt").read_text("utf-8-sig").strip().split("\n\n")
    for dialogue, block in enumerate(blocks):
        system = []
        for line in block.strip("\n").split("\n"):
            role, text, _, ratings, *_ = (line + "\t\t").split("\t")
            if role == "SYSTEM":
                system.append(text)
            else:
                rows.append((dialogue, " ".join(system), text))
                votes.append([int(vote) for vote in ratings.split(",")])
                system = []
    frame = pd.DataFrame(rows, columns=["dialogue", *TURNS])
    splits = pd.read_csv(folder / "uss" / "published_split.csv").query("corpus == @corpus")
    split = frame["dialogue"].map(splits.set_index("dialogue")["split"]).fillna("train")
    return frame, pd.DataFrame(votes), split


def three_classes(frame, votes):
    """Ye et al.'s label, the raters' mean against 3, and the rows that they score."""
    return np.sign(votes.mean(axis=1) - 3), frame.groupby("dialogue").cumcount() >= 3


def overall_ratings(frame, votes):
    """The exchanges, and by dialogue the votes on the whole of it."""
    overall = frame["user"] == "OVERALL"
    return frame[~overall], votes[overall].set_axis(frame["dialogue"][overall])


def dbdc3(folder):
    """A row for each system turn, with the user's turn before it; the votes; and the split."""
    table = pd.read_csv(folder / "dbdc3" / "english.csv")
    before = table["text"].where(table["speaker"] == "user").groupby(table["dialogue"]).shift()
    table = table.assign(user=before, system=table["text"])[table["speaker"] == "system"]
    votes = quality.votes(table[["breakdown", "possible", "fine"]], [1, 2, 3])
    return table[["dialogue", *TURNS]], votes, table["split"]


def jensen_shannon(votes, probabilities):
    """The mean divergence in bits, over the rated rows, as the challenge defines it."""
    counts = np.column_stack([(votes == rating).sum(axis=1) for rating in (1, 2, 3)])
    rated = counts.any(axis=1)
    p, q = counts[rated] / counts[rated].sum(axis=1, keepdims=True), probabilities[rated]
    return (rel_entr(p, (p + q) / 2) + rel_entr(q, (p + q) / 2)).sum(axis=1).mean() / np.log(4)
