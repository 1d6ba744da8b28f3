import numpy as np
import pandas as pd
import pytest


def _calls(n_dialogues, seed=0):
    """Simulated calls: a sticky rating from 1 to 3 drives a number, a flag, an act and a text."""
    rng = np.random.default_rng(seed)
    phrases = ["no that is wrong", "the next bus", "great thank you"]
    rows = []
    for dialogue in range(n_dialogues):
        state = 2
        for _ in range(rng.integers(1, 20)):
            state = state if rng.random() < 0.8 else rng.integers(3)
            said, act = (state if rng.random() < 0.4 else rng.integers(3) for _ in range(2))
            confidence = rng.normal(state) if rng.random() < 0.9 else np.nan
            act = ["repeat", "ask", None][act]
            rows.append(
                (f"d{dialogue}", confidence, rng.random() < 0.3, act, phrases[said], state + 1)
            )
    frame = pd.DataFrame(rows, columns=["dialogue", "confidence", "barge", "act", "user", "y"])
    return frame.drop(columns="y"), frame["y"]


@pytest.fixture(scope="session")
def make_calls():
    return _calls


@pytest.fixture(scope="session")
def calls():
    return _calls(80)
