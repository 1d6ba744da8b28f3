"""The search on McVicar and Anyadike-Danes's school leavers, against seqHMM's published fit."""

import os
from pathlib import Path

import pandas as pd
import pytest

from dialstat.hmm import HMM


@pytest.mark.skipif("DIALSTAT_DATA" not in os.environ, reason="needs the public data")
def test_the_school_leavers():
    """One seed in 80 ends short, so two of these five would for one draw in 600."""
    frame = pd.read_csv(Path(os.environ["DIALSTAT_DATA"]) / "mvad.csv.gz")
    fits = [HMM(5, sequence="person", random_state=seed).fit(frame) for seed in range(5)]
    assert sum(model.score(frame) > -16250.03 - 5 for model in fits) >= 4
