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
    command = (
        "policy --dialogue student --action priorTutorAction --reward reward --prior-action "
        "--state Level,probDiff --discount 0.9"
    )
    path = data / "deep_thought" / "level_difficulty.csv"
    found = run(f"{command} --json --method crossfit", path)
    assert found["in_sample_ecr"] == pytest.approx(36.7173157781, abs=1e-9)
    assert 20 < found["low"] < found["estimate"] < found["high"] < 50
    command += " --learner fit"
    found = run(f"{command} --json", path)
    assert found["in_sample_ecr"] == pytest.approx(36.7173157781, abs=1e-9)
    assert found["gain"]["low"] < 0 < found["gain"]["high"]
    assert not found["judged"]
    assert "cannot judge" in found["notes"][0]
    assert "the Markov assumption alone would give" in run(command, path)


def test_a_comparison_leaves_the_headline_alone(run, data):
    frame = pd.read_csv(data / "deep_thought" / "level_difficulty.csv")
    frame.assign(paid=frame.reward != 0).to_csv("log.csv", index=False)
    command = (
        "policy log.csv --dialogue student --action priorTutorAction --prior-action --json "
        "--state Level,probDiff --discount 0.9 --method crossfit"
    )
    alone, compared = run(command), run(f"{command} --compare Level,probDiff,paid")
    assert (numbers(compared), compared["gain"]) == (numbers(alone), alone["gain"])
    assert min(row["width"] for row in compared["comparison"]) > 1


@pytest.mark.parametrize("method", ["crossfit", "dirichlet"])
def test_results_are_the_librarys(run, log, method):
    found = run(f"{POLICY} --state correct,certainty --method {method} --level 0.8 --seed 3 --json")
    model = mdp.fit(log, ["correct", "certainty"], discount=0.9)
    assert numbers(found) == numbers(model.interval(method=method, level=0.8, rng=3))
    assert numbers(found["gain"]) == numbers(model.gain(method="crossfit", level=0.8, rng=3))
    assert found["in_sample_ecr"] == model.in_sample_ecr
    assert found["policy"] == model.policy.to_dict("records")


def test_comparison_and_curve(run, log):
    command = f"{POLICY} --state correct --compare rich=correct,repeated --curve --step 10"
    found, sets = (
        run(f"{command} --json"),
        {"correct": ["correct"], "rich": ["correct", "repeated"]},
    )
    comparison = mdp.compare(log, sets, discount=0.9, learner="improve", rng=0)
    curve = mdp.learning_curve(log, sets, discount=0.9, step=10, learner="improve", rng=0)
    assert found["comparison"] == comparison.to_frame().reset_index().to_dict("records")
    assert found["curve"] == curve.to_frame().to_dict("records")
    assert found["crossover"] == {"rich": None}
    assert "rich has no lasting lead" in run(command)


def test_a_users_own_policy_against_another(run):
    world = datasets.world("confidence")
    frame = world.simulate(1000, propensity=True, rng=0)
    frame.to_csv("log.csv", index=False)
    mine = pd.DataFrame({"easy": [0, 1], "action": ["proceed", "confirm"]})
    mine.to_csv("mine.csv", index=False)
    command = "policy log.csv --state easy --discount 0.95 --policy mine.csv --over proceed"
    model = mdp.improve(mdp.Log(frame, propensity="propensity"), ["easy"], discount=0.95)
    found = run(f"{command} --propensity propensity --json")
    assert numbers(found["gain"]) == numbers(model.gain(policy=mine, over="proceed", rng=0))
    assert "Gain over proceed" in run(f"{command} --context confidence --diagnose --plot d.png")


def test_an_unnamed_column_that_goes_with_the_action(run):
    frame = datasets.world("confidence").simulate(500, rng=0)
    frame.to_csv("log.csv", index=False)
    command = "policy log.csv --state easy --discount 0.95"
    assert "'confidence' may be a cause or a consequence" in run(command)
    frame.drop(columns="confidence").assign(said=frame.action + "ing").to_csv("log.csv")
    assert "--context COLS" in run(command)
    assert "(95%, robust)" in run(f"{command} --no-context")


def test_one_step_logs_outcomes_and_allowed_actions(run, fails):
    pd.DataFrame({"action": ["a", "b"] * 30, "reward": [1, 0] * 30}).to_csv("log.csv", index=False)
    assert "--one-step" in fails("policy log.csv --no-state --discount 1")
    found = run("policy log.csv --one-step --no-state --discount 1 --json")
    assert (found["n_dialogues"], found["policy"][0]["action"]) == (60, "a")
    Path("allowed.csv").write_text("action\nb\n")
    found = run("policy log.csv --one-step --no-state --discount 1 --allowed allowed.csv --json")
    assert found["policy"][0]["action"] == "b"
    rows = {"dialogue": np.arange(60) // 3, "action": "go", "won": np.arange(60) // 3 % 2}
    pd.DataFrame(rows).to_csv("log.csv", index=False)
    found = run("policy log.csv --outcome won --no-state --discount 1 --json")
    assert found["estimate"] == pytest.approx(0.5, abs=0.03)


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
    expected = mdp.improve(log, ["certainty"], discount=0.9).policy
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
