"""Changes to a table that mean nothing change no result of training, evaluating or comparing."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.pipeline import make_pipeline

from dialstat import OptionError
from dialstat.quality import (
    HybridHMM,
    InteractionFeatures,
    QualityEstimator,
    compare_groups,
    evaluate,
)


def chats(seed):
    """Simulated: 90 chats of 30 customers, of which two in three are rated."""
    rng = np.random.default_rng(seed)
    dialogue = np.arange(90).repeat(rng.integers(2, 7, 90))
    errors = rng.poisson(0.4, len(dialogue))
    rating = (4 - pd.Series(errors).groupby(dialogue).cumsum()).clip(1)
    wrong = rng.random(len(dialogue)) < 0.2 + 0.6 * (errors > 0)
    return pd.DataFrame({
        "dialogue": dialogue,
        "customer_id": dialogue % 30,
        "bot": np.where(dialogue % 2, "new", "old"),
        "timestamp": 1_800_000_000 + 40 * np.arange(len(dialogue)),
        "errors": errors,
        "wait": rng.integers(400, size=len(dialogue)) / 8 + errors,
        "act": rng.choice(["ask", "tell"], len(dialogue)),
        "user": np.where(wrong, "no that is wrong", "the next bus"),
        "rating": rating.where(dialogue < 60),
    })  # fmt: skip


def shuffled_dialogues(frame, rng):
    return frame.iloc[np.argsort(rng.permutation(90)[frame["dialogue"]], kind="stable")]


def renamed_ids(frame, rng):
    chat, who = rng.permutation(90)[frame["dialogue"]], rng.permutation(30)[frame["customer_id"]]
    return frame.assign(dialogue=[f"chat-{x}" for x in chat], customer_id=[f"k{x}" for x in who])


IDS = ["dialogue", "customer_id"]
CHANGES = {
    "shuffled dialogues": shuffled_dialogues,
    "shuffled rows": lambda x, rng: x.sample(frac=1, random_state=rng),
    "reversed": lambda x, _: x[::-1],
    "renamed ids": renamed_ids,
    "renamed id columns": lambda x, _: x.rename(columns={IDS[0]: "k", IDS[1]: "accountId"}),
    "shifted rating": lambda x, _: x.assign(rating=x["rating"] + 500),
    "floats": lambda x, _: x.astype(dict.fromkeys([*IDS, "timestamp", "errors"], float)),
    "nullable": lambda x, _: x.convert_dtypes(),
    "objects": lambda x, _: x.astype(object),
    "categories": lambda x, _: x.astype(dict.fromkeys([*IDS, "act", "user"], "category")),
    "narrow": lambda x, _: x.astype({"wait": np.float32, "errors": np.uint8, "rating": np.float32}),
    "text": lambda x, _: x[::-1].astype(dict.fromkeys([*IDS, "timestamp", "wait"], str)),
    "dates": lambda x, _: x.assign(timestamp=pd.to_datetime(x["timestamp"], unit="s"))[::-1],
}


def results(frame):
    sequence, rows = frame.columns[0], frame.index.argsort()
    model = QualityEstimator(sequence, text=["user"])
    hybrid = make_pipeline(InteractionFeatures(sequence), HybridHMM(sequence=sequence))
    X = frame.drop(columns="rating")
    gap = compare_groups(frame, "rating", text=["user"], sequence=sequence, rng=0).differences()[0]
    return {
        "estimator": model.fit(frame, "rating").predict_proba(frame)[rows],
        "hybrid": hybrid.fit(X, frame["rating"]).predict_proba(X)[rows],
        "evaluation": evaluate({"m": model}, frame, "rating", folds=2, draws=20).to_frame(),
        "gap": [gap.estimate, gap.low, gap.high],
    }


@cache
def expected(seed):
    return results(chats(seed))


@pytest.mark.parametrize("seed", [0, 1])
@pytest.mark.parametrize("change", CHANGES)
def test_the_same_result(change, seed):
    found = results(CHANGES[change](chats(seed), np.random.default_rng(seed)))
    for name, values in found.items():
        assert_allclose(values, expected(seed)[name], atol=1e-5, err_msg=name)


@pytest.mark.parametrize(
    ("names", "option"),
    [({"customer_id": "kunden_id"}, "cluster="), ({"timestamp": "step"}, "order=")],
)
def test_a_name_that_leaves_doubt_is_an_error(names, option):
    with pytest.raises(OptionError, match=option):
        QualityEstimator().fit(chats(0).rename(columns=names)[::-1], "rating")
