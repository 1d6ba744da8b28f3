import numpy as np
import pandas as pd
import pytest

import dialstat


@pytest.fixture
def frame():
    """Simulated: ten chats a customer, and a rating that adds up the errors so far."""
    rng, dialogue = np.random.default_rng(0), np.arange(480) // 4
    errors = rng.poisson(0.4, 480)
    rating = (4 - pd.Series(errors).groupby(dialogue).cumsum()).clip(1)
    said = np.where(dialogue < 10, "I am Zebedee", np.where(errors, "that is wrong", "thank you"))
    columns = {"dialogue": dialogue, "customer_id": dialogue // 10, "bot": dialogue // 60}
    return pd.DataFrame(columns | {"errors": errors, "said": said, "rating": rating})


def predicted(run, frame, options=""):
    frame.to_csv("new.csv", index_label="row")
    run(f"quality predict new.csv --model m.dialstat --output out.csv {options}")
    return pd.read_csv("out.csv", index_col="row")["expected"].sort_index()


@pytest.mark.parametrize(("name", "option"), [("place", "--order place"), ("turn", "")])
def test_the_order_holds_in_training_and_in_use(run, frame, name, option):
    frame.to_csv("sorted.csv", index=False)
    run("quality train sorted.csv --features errors --save m.dialstat")
    expected = predicted(run, frame)
    mixed = frame.assign(**{name: frame.index % 4}).sample(frac=1, random_state=0)
    mixed.to_csv("mixed.csv", index=False)
    run(f"quality train mixed.csv --features errors --save m.dialstat {option}")
    assert predicted(run, mixed).tolist() == expected.tolist()


def test_transcripts_keep_their_order_and_their_people(run, frame):
    asked = frame.assign(role="user", text=frame["said"], rating=None, place=2 * frame.index)
    replied = frame.assign(role="assistant", text="I see", place=2 * frame.index + 1)
    messages = pd.concat([asked, replied]).drop(columns=["said", "errors"])
    messages.sort_values("place").to_csv("sorted.csv", index=False)
    messages.sort_values("place", ascending=False).to_csv("reversed.csv", index=False)
    run("quality train reversed.csv --order place --save m.dialstat")
    assert "zebedee" not in dialstat.load("m.dialstat").encoding_.terms
    found = [
        run(f"quality predict {name}.csv --model m.dialstat --dialogues --json")
        for name in ("sorted", "reversed")
    ]
    assert {x["dialogue"]: x for x in found[0]} == {x["dialogue"]: x for x in found[1]}
    run("quality train reversed.csv --order place --no-cluster --save m.dialstat")
    assert "zebedee" in dialstat.load("m.dialstat").encoding_.terms


@pytest.mark.parametrize(("name", "option"), [("customer_id", ""), ("x", "--cluster x")])
def test_a_report_is_clustered(run, frame, tmp_path, name, option):
    frame.rename(columns={"customer_id": name}).to_csv("chats.csv", index=False)
    run(f"quality report chats.csv --features errors {option}")
    assert f"same <bdi>{name}</bdi>" in (tmp_path / "chats-report.html").read_text("utf-8")
