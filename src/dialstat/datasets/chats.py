"""Simulated chats of two support bots, of which a few are rated."""

from typing import Any

import numpy as np
import pandas as pd

from dialstat._core.arrays import Seed
from dialstat._core.checks import count, generator

TASKS = ("book a table", "track my parcel", "change my address", "get a refund")
# For each kind of reply: its mean rating, its wordings, and what the user says next.
HELPS = 4.3, ("Sure, I will check.", "I have done that.", "Here is how."), ("Thanks", "OK, go on")
MISHEARS = 2.4, ("Sorry, say that again?", "I did not understand."), ("I said {}!", "Please, {}")
REFUSES = 1.5, ("I cannot help with that.",), ("This is useless", "Get me a person")
FAILURES = {"old": (2, 3), "new": (2, 6)}  # Beta parameters of a chat's share of failed replies
RATED_SHARE = 0.2


def simulate_chats(n_dialogues: int = 600, *, rng: Seed = None) -> pd.DataFrame:
    """Simulate chats with two support bots, in the layout of OpenAI's messages.

    The bot "old" fails in 40% of its replies, and "new" in 25%. In the first fifth of the chats,
    each reply has a simulated rating from 1 to 5.

    Parameters
    ----------
    n_dialogues : int, default 600
        The number of chats. Each has four to eight exchanges.
    rng : int or Generator, optional
        The seed.

    Returns
    -------
    DataFrame
        A row for each chat: its `id`, its `bot`, and a list of `messages`. To make a file for
        `dialstat.io.read_transcripts`, call ``to_json(path, orient="records", lines=True)``.

    Examples
    --------
    >>> from dialstat import datasets
    >>> datasets.simulate_chats(10, rng=0)["messages"][0][0]["role"]
    'user'
    """
    rng, numbers = generator(rng), range(count("n_dialogues", n_dialogues))
    bots = [list(FAILURES)[number % 2] for number in numbers]
    messages = [
        _chat(rng.beta(*FAILURES[bot]), number < RATED_SHARE * n_dialogues, rng)
        for number, bot in enumerate(bots)
    ]
    return pd.DataFrame({"id": [f"chat-{n}" for n in numbers], "bot": bots, "messages": messages})


def _chat(failing: float, rated: bool, rng: np.random.Generator) -> list[dict[str, Any]]:
    def pick(options: tuple[str, ...]) -> str:
        return options[int(rng.random() * len(options))]

    task = pick(TASKS)
    said, messages = f"I want to {task}", list[dict[str, Any]]()
    for draw in rng.random(rng.integers(4, 9)):
        kind = HELPS if draw >= failing else REFUSES if draw < failing / 4 else MISHEARS
        mean, replies, reactions = kind
        reply: dict[str, Any] = {"role": "assistant", "content": pick(replies)}
        if rated:
            reply["rating"] = min(max(round(rng.normal(mean, 0.8)), 1), 5)
        messages += [{"role": "user", "content": said}, reply]
        said = pick(reactions).format(task)
    return messages
