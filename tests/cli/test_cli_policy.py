from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import dialstat
from dialstat import datasets, mdp

POLICY = "policy log.csv --user user --discount 0.9"


@pytest.fixture
def frame(run):
    frame = datasets.tutoring().simulate(30, dialogues_per_user=2, rng=0)
    frame["seconds"] = np.random.default_rng(0).exponential(size=len(frame))
    frame.to_csv("log.csv", index=False)
    return frame


@pytest.fixture
def log(frame):
    return mdp.Log(frame, user="user")


def numbers(found):
    found = found if isinstance(found, dict) else vars(found)
    return found["estimate"], found["low"], found["high"]


def test_deep_thought(run, data):
    found = run(
        "policy --dialogue student --action priorTutorAction --reward reward --prior-action "
        "--state Level,probDiff --discount 0.9 --json",
        data / "deep_thought" / "level_difficulty.csv",
    )
    assert found["in_sample_ecr"] == pytest.approx(36.7173157781, abs=1e-9)
    assert 20 < found["low"] < found["estimate"] < found["high"] < 50


@pytest.mark.parametrize("method", ["crossfit", "dirichlet"])
def test_results_are_the_librarys(run, log, method):
    found = run(f"{POLICY} --state correct,certainty --method {method} --level 0.8 --seed 3 --json")
    model = mdp.fit(log, ["correct", "certainty"], discount=0.9)
    assert numbers(found) == numbers(model.interval(method=method, level=0.8, rng=3))
    assert numbers(found["gain"]) == numbers(model.gain(level=0.8, rng=3))
    assert found["in_sample_ecr"] == model.in_sample_ecr
    assert found["policy"] == model.policy.to_dict("records")


def test_comparison_and_curve(run, log):
    command = f"{POLICY} --state correct --compare rich=correct,repeated --curve --step 10"
    found, sets = (
        run(f"{command} --json"),
        {"correct": ["correct"], "rich": ["correct", "repeated"]},
    )
    comparison = mdp.compare(log, sets, discount=0.9, rng=0)
    curve = mdp.learning_curve(log, sets, discount=0.9, step=10, rng=0)
    assert found["comparison"] == comparison.to_frame().reset_index().to_dict("records")
    assert found["curve"] == curve.to_frame().to_dict("records")
    assert found["crossover"] == {"rich": None}
    assert "rich has no lasting lead" in run(command)


def test_search_finds_the_feature_that_matters(run):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.integers(2, size=(400, 3)), columns=["noise", "cue", "action"])
    frame.assign(dialogue=frame.index, reward=1 * (frame.cue == frame.action)).to_csv("log.csv")
    found = run("policy log.csv --search --discount 1 --json")
    assert (found["features"], found["estimate"]) == (["cue"], pytest.approx(1, abs=0.05))
    assert "no feature that helps" in run("policy log.csv --search noise --discount 1")


def test_continuous_columns(run, fails, frame):
    assert "--bins seconds=3" in fails(f"{POLICY} --state seconds")
    for bins in ("4", "seconds=4"):
        visits = [
            row["visits"] for row in run(f"{POLICY} --state seconds --json --bins", bins)["policy"]
        ]
        assert visits == pytest.approx([len(frame) / 4] * 4, abs=1)


@pytest.mark.parametrize("more", ["", "--compare repeated", "--curve --step 15"])
def test_files(run, log, more):
    run(f"{POLICY} --state certainty --save model --output policy.csv --plot plot.png {more}")
    expected = mdp.fit(log, ["certainty"], discount=0.9).policy
    pd.testing.assert_frame_equal(dialstat.load("model").policy, expected)
    pd.testing.assert_frame_equal(pd.read_csv("policy.csv"), expected)
    assert Path("plot.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ("--state corect", "did you mean 'correct'?"),
        ("--state correct --output log.csv", "already an input"),
        ("--state correct --save link", "already an input"),
        ("--state correct --save old --output old", "already an input or output"),
        ("--state correct --save old --plot nowhere/plot.png", "folder that exists"),
        ("--state correct --save old --plot plot.doc", ".png, .svg or .pdf"),
        ("--state correct --save old --level 95", "level"),
        ("--state reward", "not known until"),
        ("--state Reward", "are one column"),
        ("--search --curve", "does not go with"),
    ],
)
def test_mistakes_change_no_file(fails, frame, more, message):
    Path("old").write_text("kept")
    Path("link").hardlink_to("log.csv")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert message in fails(f"{POLICY} {more}")
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_users_text_stays_text(run, frame):
    words = {"certain": "=1+1", "neutral": "\x1b[31mred", "uncertain": "-2"}
    frame.assign(**{"@x": frame.certainty.map(words)}).to_csv("log.csv")
    out = run(f"{POLICY} --state @x --output policy.csv")
    assert "\x1b" not in out
    assert r"\x1b[31mred" in out
    assert pd.read_csv("policy.csv")["'@x"].tolist() == ["\x1b[31mred", "-2", "'=1+1"]
