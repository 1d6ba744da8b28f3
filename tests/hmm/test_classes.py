from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy.special import xlogy

from dialstat.hmm import HMM
from dialstat.hmm.fitting._classes import bigram_classes


def log_likelihood(pairs, classes):
    """Of each next value: its class given the last one's, and then itself given its class."""
    members = np.eye(3)[list(classes)]
    steps, counts = members.T @ pairs @ members, pairs.sum(axis=0)
    onward = members @ (steps / steps.sum(axis=1, keepdims=True).clip(1)) @ members.T
    return xlogy(pairs, onward * counts / (members @ (counts @ members))).sum()


@pytest.mark.parametrize("seed", range(5))
def test_no_one_value_is_better_in_another_class(seed):
    rng = np.random.default_rng(seed)
    values = rng.integers(7, size=300).repeat(rng.integers(1, 4, 300))
    pairs = np.zeros((7, 7))
    np.add.at(pairs, (values, np.roll(values, -1)), 1)
    found = bigram_classes(pairs, 3, rng)
    for value, other in product(range(7), range(3)):
        moved = np.where(np.arange(7) == value, other, found)
        assert log_likelihood(pairs, moved) <= log_likelihood(pairs, found) + 1e-6


def test_the_start_finds_values_that_share_a_state():
    rng = np.random.default_rng(0)
    state = rng.integers(3, size=200).repeat(20)
    acts = np.array(list("abcdef"))[state + 3 * rng.integers(2, size=4000)]
    frame = pd.DataFrame({"call": np.arange(4000) // 40, "act": acts})
    model = HMM(3, sequence="call", init="classes", random_state=0).fit(frame)
    shares = model.state_means()
    assert {frozenset(row.nlargest(2).index.str[-1]) for _, row in shares.iterrows()} == {
        frozenset(pair) for pair in ("ad", "be", "cf")
    }
