import json

import numpy as np
import pandas as pd
import polars as pl
import pytest

import dialstat
from dialstat.io import read_transcripts
from dialstat.kernels.text import Tokens, count_terms
from dialstat.quality import QualityEstimator, html_report, signals
from dialstat.quality.trouble import _signals
from dialstat.quality.trouble._phrases import phrases

FINE = [("Where is my parcel?", "It left the depot today."), ("When will it come?", "By noon.")]


def table(**dialogues):
    rows = [(name, *exchange) for name, exchanges in dialogues.items() for exchange in exchanges]
    return pd.DataFrame(rows, columns=["dialogue", "user", "system"])


def found(frame, **options):
    counts = signals(frame, **options)
    return {name: row[row > 0].to_dict() for name, row in counts.iterrows()}


@pytest.mark.parametrize(
    ("exchanges", "expected"),
    [
        (FINE, {}),
        ([*FINE, ("Thanks, bye", "")], {}),
        ([*FINE, ("Thanks, but at what time?", None)], {"unanswered": 1}),
        ([("hi", ""), ("anyone", " ")], {"unanswered": 2}),
        ([("yes", "One moment."), ("yes", "Here it is.")], {}),
        ([FINE[0], ("where is my PARCEL", "In a van."), FINE[1]], {"user_repeats": 1}),
        (
            [("Mikä on tilanne?", "Anna tilausnumero"), ("Apua", "Anna tilausnumero")],
            {"bot_repeats": 1, "gave_up": 1},
        ),
        (
            [("我的订单在哪里", "请稍等"), ("我的订单在哪里\uff1f", "抱歉"), ("谢谢", "")],
            {"user_repeats": 1, "apologies": 1},
        ),
        ([("A refund", "I can\u2019t help with that."), ("Thanks", "Bye")], {"refusals": 1}),
        (
            [("It is not working", "Restart it."), ("Useless!", "Oh.")],
            {"complaints": 1, "gave_up": 1},
        ),
    ],
)
def test_each_signal(exchanges, expected):
    assert found(table(a=FINE, b=exchanges, c=FINE)) == {"a": {}, "b": expected, "c": {}}


def test_tool_errors_and_handovers():
    frame = table(a=[FINE[0], ("Help", ""), ("It is 12", "")], b=FINE)
    frame = frame.assign(tool_errors=[2, 0, 0, 0, 1], handover=[False, True, True, False, False])
    expected = {"a": {"tool_errors": 2, "handovers": 1}, "b": {"tool_errors": 1, "gave_up": 1}}
    assert found(frame) == found(pl.from_pandas(frame)) == expected
    with pytest.raises(ValueError, match="'tool_errors' is no count in row 0"):
        signals(frame.assign(tool_errors=-1))
    with pytest.warns(UserWarning, match="'handover' holds no counts"):
        assert not signals(frame.assign(handover="billing"))["handovers"].any()


def test_either_pairing_and_any_order_give_the_same_counts():
    said = ["Where is it?", "Sorry, say again?", "Where is it?", "Sorry, say again?", "Well?"]
    log = pd.DataFrame({"chat": np.arange(6).repeat(5), "text": said * 6})
    log["role"] = ["user", "bot", "user", "bot", "user"] * 6
    frame, other = read_transcripts(log), read_transcripts(log, first="system")
    expected = signals(frame).drop(columns="gave_up")
    assert expected.iloc[0].loc[lambda x: x > 0].to_dict() == {
        "unanswered": 1,
        "bot_repeats": 1,
        "apologies": 2,
        "user_repeats": 1,
    }
    backwards = frame.assign(turn=frame.groupby("dialogue").cumcount())[::-1]
    for same in other, pd.DataFrame(other.to_dict()), backwards:
        pd.testing.assert_frame_equal(signals(same).drop(columns="gave_up").sort_index(), expected)


def test_repeats_match_a_search_of_the_last_turns():
    rng = np.random.default_rng(0)
    texts = [" ".join(rng.choice([*"abcdefgh?!"], rng.integers(7))) for _ in range(500)]
    turns, words = np.arange(490) % 23, [set(text.split()) - {"?", "!"} for text in texts[10:]]
    sizes, overlaps = Tokens(texts).repeats(10, turns, 8)
    for row, (own, turn) in enumerate(zip(words, turns, strict=True)):
        before = words[row - min(turn, 8) : row]
        each = [len(own & x) / np.sqrt(len(own) * len(x) or 1) for x in before]
        assert overlaps[row] == pytest.approx(max(each, default=0))
        assert sizes[row] == (len(own) if texts[10 + row] else -1)


def test_repeats_are_the_same_in_any_threads_and_from_any_row():
    rng = np.random.default_rng(0)
    words = np.array([*"abcdefgh?!"])[rng.integers(10, size=(20_000, 6))]
    tokens, turns = Tokens(map(" ".join, words.tolist())), np.arange(20_000) % 23
    short = [tokens.repeats(at, turns[at : at + 23], 8) for at in range(0, 20_000, 23)]
    expected = np.hstack(short)  # each too short to be shared out
    for n_threads in 1, 3:
        np.testing.assert_array_equal(tokens.repeats(0, turns, 8, n_threads=n_threads), expected)
    np.testing.assert_array_equal(tokens.repeats(10, turns[10:], 8, 10), expected[:, 10:])
    assert tokens.repeats(10, turns[10:], 8)[1][0] == 0 < expected[1, 10]


def test_every_phrase_is_a_term_that_a_text_can_hold():
    for term in (term for terms in phrases().values() for term in terms):
        assert term in count_terms(Tokens([term]), [0])


def test_a_new_signal_is_one_function(monkeypatch):
    monkeypatch.setitem(_signals.SIGNALS, "interrogates", None)  # so that it is removed again

    @_signals.signal("the bot asks and asks", "system")
    def interrogates(log):
        return log.system.says["question"]

    frame = table(**{f"d{i}": [("Hello", "Who?" if i % 2 else "Welcome")] for i in range(20)})
    assert signals(frame)["interrogates"].sum() == 10
    assert "the bot asks and asks" in html_report(frame)
    model = QualityEstimator(text=["user", "system"]).fit(frame, [1, 2] * 10)
    assert "interrogates" in model.encoding_.signals.names


@pytest.fixture(scope="module")
def loops():
    """Simulated: all words are random, and a reply is bad if it is that of three turns before."""
    rng, rows = np.random.default_rng(0), []
    for dialogue in range(120):
        replies = []
        for turn in range(12):
            again = turn >= 3 and rng.random() < 0.3
            new = [" ".join(map(str, rng.integers(10**6, size=4))) for _ in range(2)]
            replies.append(replies[-3] if again else new[0])
            rows.append((dialogue, new[1], replies[-1], 5 - 4 * again))
    frame = pd.DataFrame(rows, columns=["dialogue", "user", "system", "y"])
    y = frame.pop("y")
    return frame, y, QualityEstimator(text=["user", "system"]).fit(frame[:360], y[:360])


def test_a_model_learns_from_signals_what_no_word_tells(loops):
    frame, y, model = loops
    assert (model.predict(frame[360:]) == y[360:]).mean() > 0.99
    reasons = model.explain(frame[360:], top=1)
    assert set(reasons["feature"][y[360:] == 1]) <= {"bot_repeats", "system_overlap"}


def test_live_and_saved_models_read_the_same_signals(loops, tmp_path, monkeypatch):
    frame, _, model = loops
    dialstat.save(model, tmp_path / "model")
    monkeypatch.setattr("dialstat.quality.trouble._phrases._PHRASES", {})
    loaded, one, state = dialstat.load(tmp_path / "model"), frame[-12:], None
    for exchange, expected in zip(one.to_dict("records"), model.predict_proba(one), strict=True):
        stream = loaded.stream(state)
        np.testing.assert_allclose(stream.update(exchange), expected, atol=1e-12)
        state = json.loads(json.dumps(stream.state))
    assert len(state["earlier_words"]) == 7


def test_tau_bench(data):
    counts = signals(read_transcripts(data / "transcripts/tau_airline.json.gz"))
    assert (len(counts), np.count_nonzero(counts["tool_errors"])) == (200, 36)
