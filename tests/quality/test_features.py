import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from dialstat.quality import InteractionFeatures


@pytest.mark.parametrize("window", [1, 3, 50])
def test_levels_match_pandas(make_calls, window):
    frame, _ = make_calls(250)  # more than one block of rows
    found = InteractionFeatures(window=window).fit_transform(frame)
    inputs = {
        "confidence": frame["confidence"],
        "barge": frame["barge"] * 1.0,
        "act=ask": (frame["act"] == "ask") * 1.0,
        "act=missing": frame["act"].isna() * 1.0,
    }
    assert_array_equal(found["turn"], frame.groupby("dialogue").cumcount() + 1)
    for name, values in inputs.items():
        assert_array_equal(found[name], values)
        groups = values.groupby(frame["dialogue"], sort=False)
        for level, past in [
            ("window", groups.rolling(window, 0)),
            ("dialogue", groups.expanding(0)),
        ]:
            assert_allclose(found[f"{name}_{level}_mean"], past.mean(), atol=1e-12)
            assert_allclose(found[f"{name}_{level}_sum"], past.sum(), atol=1e-12)


def test_text_measures():
    frame = pd.DataFrame(
        {
            "dialogue": [0, 0, 1, 1],
            "system": ["Which bus?", "which stop, please", None, "नमस्ते 42"],
            "user": ["bus", "BUS", "bus 要退货", ""],
        }
    )
    found = InteractionFeatures(text=["system", "user"], statistics=()).fit_transform(frame)
    assert found["system_words"].tolist() == [3, 4, 0, 2]
    assert found["user_words"].tolist() == [1, 1, 4, 0]
    assert found["user_repeat"].tolist() == [0, 1, 0, 0]
    assert_allclose(found["system_repeat"], [0, 12**-0.5, 0, 0])
    assert_allclose(found["system_user_overlap"], [3**-0.5, 0, 0, 0])


def test_interleaved_dialogues_and_index_levels(calls):
    frame, _ = calls
    features = InteractionFeatures(text="user").fit(frame)
    expected = features.transform(frame)
    mixed = frame.iloc[np.argsort(frame.groupby("dialogue").cumcount(), kind="stable")]
    pd.testing.assert_frame_equal(features.transform(mixed).sort_index(), expected)
    assert_array_equal(features.transform(frame.set_index("dialogue")), expected)
    assert expected.index.get_level_values("dialogue").tolist() == frame["dialogue"].tolist()


def test_stream_equals_batch(calls):
    frame, _ = calls
    features = InteractionFeatures(text="user").fit(frame)
    live = []
    for _, dialogue in frame.groupby("dialogue", sort=False):
        stream = features.stream()
        live += [stream.update(row) for row in dialogue.to_dict("records")]
    assert_allclose(live, features.transform(frame), atol=1e-12)


def test_constant_columns_and_unseen_categories():
    frame = pd.DataFrame({"dialogue": 0, "same": 7, "empty": None, "word": "a", "act": list("xxy")})
    features = InteractionFeatures(statistics=()).fit(frame)
    assert features.get_feature_names_out().tolist() == ["turn", "act=x", "act=y"]
    assert_array_equal(
        features.transform(frame.assign(act=list("yzx"))).iloc[:, 1:], np.eye(3, 2)[[1, 2, 0]]
    )


def test_a_huge_value_stays_in_its_window():
    found = InteractionFeatures(None, window=2).fit_transform(
        [[1e20], [1], [2], [3]], lengths=[3, 1]
    )
    assert_array_equal(found[2:, -2:], [[3, 1e20], [3, 3]])


def test_names_stay_distinct(calls):
    frame = calls[0].assign(turn=calls[0].groupby("dialogue").cumcount(), barge_window_sum=calls[1])
    assert InteractionFeatures().fit_transform(frame).columns.is_unique


def test_lengths_are_asked_for_again():
    features = InteractionFeatures(None).fit(np.eye(4), lengths=[2, 2])
    with pytest.raises(ValueError, match="lengths is missing"):
        features.transform(np.eye(4))


@pytest.mark.parametrize(
    ("options", "change", "message"),
    [
        ({"window": 0}, {}, "window"),
        ({"statistics": ["max"]}, {}, "statistics"),
        ({"sequence": "dialog"}, {}, "did you mean 'dialogue'"),
        ({"text": ["users"]}, {}, "text: no column named 'users'"),
        ({}, {"confidence": np.inf}, "'confidence' must hold finite numbers"),
        ({}, {"user": lambda f: [[{"role": "user"}]] * len(f)}, "'user' holds lists"),
        ({}, {"dialogue": None}, "has no value in row 0"),
    ],
)
def test_bad_input(calls, options, change, message):
    with pytest.raises(ValueError, match=message):
        InteractionFeatures(**options).fit(calls[0].assign(**change))
