from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pages import MARKUP, Page, as_written_and_as_shown

import dialstat
from dialstat import datasets, mdp

TREE = "policy log.csv --one-step --discount 1"


@pytest.fixture
def frame(run):
    """Simulated: calling back pays after a long wait, and always takes longer."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"wait": rng.integers(5, size=600), "noise": rng.random(600).round(3)})
    frame["action"], frame["line"] = rng.choice(["hold", "call"], 600), rng.choice([*"AB"], 600)
    call = frame["action"] == "call"
    frame["reward"] = 1 * ((frame["wait"] > 2) == call)
    frame["seconds"] = rng.integers(10, size=600) + 30 * call
    frame.to_csv("log.csv", index=False)
    return frame


def test_a_tree_is_the_librarys(run, frame):
    command = f"{TREE} --tree wait,noise,line --metrics seconds --by line"
    found = run(f"{command} --json --save m.dialstat --output p.csv --plot t.svg --report r.html")
    model = mdp.policy_tree(mdp.Log(frame, dialogue=None), ["wait", "noise", "line"], discount=1)
    expected = mdp.recommend(model, metrics="seconds", by="line", rng=0)
    assert found["rule"] == dialstat.load("m.dialstat").rule == model.rule
    assert found["gain"]["low"] == expected.whole.low
    assert found["recommendation"]["differences"] == expected.to_frame().to_dict("records")
    assert pd.read_csv("p.csv")["action"].tolist() == ["hold", "call"]
    assert "wait &lt;= 2" in Path("t.svg").read_text(encoding="utf-8")
    assert Path("r.html").read_text(encoding="utf-8") == mdp.html_report(expected)
    printed = run(command)
    assert f"\n{model.rule}\n" in printed
    assert "But it lowers 'seconds'" in printed
    assert found["notes"] == []  # seconds follows from the action, and is known to


def test_a_count_with_gaps_stays_a_number(run, frame):
    frame.assign(wait=frame["wait"].astype(str).mask(frame["wait"] == 0, "NA")).to_csv("log.csv")
    assert "if wait <= 2 or is missing:" in run(f"{TREE} --tree wait")


def test_depth_allowed_actions_and_memory(run, frame):
    assert "Always 'hold'" in run(f"{TREE} --tree wait --max-depth 0")
    Path("allowed.csv").write_text("wait,action\n4,hold\n")
    run(f"{TREE} --tree wait --allowed allowed.csv --save m.dialstat")
    model = dialstat.load("m.dialstat")
    assert [model.act({"wait": wait}) for wait in (2, 3, 4)] == ["hold", "call", "hold"]
    datasets.world("novelty").simulate(1500, rng=0).to_csv("log.csv", index=False)
    assert "uses of" in run("policy log.csv --tree stuck --discount 1 --json")["rule"]
    command = "policy log.csv --tree stuck --no-memory --discount 1 --json"
    assert "uses of" not in run(command)["rule"]


def test_an_undecided_switch_comes_with_its_step(run):
    frame = datasets.world("reminders").simulate(800, rng=1)
    frame.to_csv("log.csv", index=False)
    command = "policy log.csv --state active --discount 1"
    model = mdp.improve(mdp.Log(frame), ["active"], discount=1)
    assert model.rollout().verdict in run(command)
    assert run(f"{command} --json")["rollout"]["gain"]["low"] == model.rollout().gain.low
    found = run(f"{command} --share 0.05 --json")["recommendation"]
    assert (found["share"], found["gain"]["low"]) == (0.05, model.gain(share=0.05).low)
    assert "at 5% of turns" in run(f"{command} --share 0.05")


@pytest.mark.parametrize("command", ["policy --discount 1", "ab --control <b>"])
def test_markup_stays_text(run, frame, tmp_path, command):
    frame = frame.replace({"hold": "<b>", "call": MARKUP[:60], "A": "<q>\u202e"})
    frame.columns = [MARKUP, "noise", "action", "<u>", "<s>", "<em>"]
    frame.to_csv("log.csv", index=False)
    tree = ["--tree", MARKUP] if command.startswith("policy") else []
    run(f"{command} log.csv --one-step --reward <s> --metrics <em> --by <u> --report r.html", *tree)
    for page in as_written_and_as_shown(tmp_path / "r.html"):
        assert all(x in page.text for x in (MARKUP[:60], "<u>", "<em>", r"<q>\u202e"))
        assert not page.tags & {"script", "img", "u", "s", "q", "em"}
        assert not page.attributes & {"src", "href", "onerror"}


def test_deep_thoughts_page_claims_nothing(run, data):
    command = (
        "policy --dialogue student --action priorTutorAction --prior-action --discount 0.9 "
        "--state Level,probDiff --learner fit --report r.html"
    )
    run(command, data / "deep_thought" / "level_difficulty.csv")
    page = Page(Path("r.html").read_text(encoding="utf-8")).text
    assert "This log cannot show whether the policy is better." in page
    assert "Better" not in page


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ("--tree --bins 3", "--bins does not go with --tree"),
        ("--tree --policy hold", "--policy does not go with --tree"),
        ("--state wait --max-depth 0", "--max-depth goes only with --tree"),
        ("--tree", "Choose among: wait,noise,line,seconds"),
        ("--tree wait --max-depth 9", "max_depth"),
        ("--tree wait,seconds --metrics seconds", "is in --tree"),
        ("--tree wiat", "did you mean 'wait'?"),
        ("--tree wait --share 20", "share"),
        ("--state wait --method crossfit --report r.html", "default --method"),
        ("--tree --report r.pdf", "must end in .html"),
        ("--tree --report log.csv", "already an input"),
    ],
)
def test_mistakes_write_nothing(fails, frame, more, message):
    assert message in fails(f"{TREE} --save m.dialstat {more}")
    assert [path.name for path in Path().iterdir()] == ["log.csv"]
