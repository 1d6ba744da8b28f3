"""`quality predict` gives a Parquet folder, read in parts, the result of the whole table."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pyarrow import parquet

import dialstat
from dialstat import io, quality
from dialstat.io.transcripts import _exchange_parts

PREDICT = "quality predict rows --model model"


@pytest.fixture(scope="module")
def frame():
    """Simulated. Three dialogues run at a time, and one's rows lie far apart."""
    rng, row = np.random.default_rng(0), np.arange(600)
    bad = rng.random(600) < 0.3
    return pd.DataFrame(
        {
            "dialogue": np.where(
                np.isin(row, [310, 480]), 999, (row + row % 3 * 7) // 21 * 3 + row % 3
            ),
            "time": rng.permutation(600),
            "wait": rng.normal(bad),
            "user": np.where(bad, "no, that is wrong", "the next bus"),
            "act": np.where(
                row < 500, rng.choice(["ask", "tell"], 600), rng.choice(["x", "y"], 600)
            ),
            "count": pd.Series(row, dtype="Int64").mask(row == 555),
            "note": np.where(row < 300, None, np.where(row < 450, "2027-01-31", "=late")),
            "rating": 5 - 3 * bad,
        }
    )


@pytest.fixture(scope="module")
def model(frame):
    return quality.QualityEstimator(text=["user"]).fit(frame.iloc[:250, [0, 2, 3, 4, 7]], "rating")


@pytest.fixture
def write(run, model, monkeypatch):
    def write(frame):
        monkeypatch.setattr(_exchange_parts, "PART_ROWS", 60)
        dialstat.save(model, "model")
        for i, start in enumerate(range(0, 600, 250)):
            Path(f"rows/day={i}").mkdir(parents=True)
            frame[start : start + 250].to_parquet(f"rows/day={i}/0.parquet", row_group_size=70)

    return write


@pytest.mark.parametrize(
    "options",
    [
        "--order time",
        "--dialogues --order time --json",
        "--explain --output out.jsonl",
        "--output out.parquet",
    ],
)
def test_parts_give_the_whole_tables_result(run, write, frame, options, monkeypatch):
    def result():
        printed, last = run(f"{PREDICT} {options}"), options.split()[-1]
        if last.endswith(".parquet"):
            return parquet.read_table(last).to_pydict()
        return printed or Path(last).read_text()

    write(frame)
    sizes = [
        len(part.table["dialogue"].rows) for part in io.exchange_parts("rows", {}, others=True)
    ]
    assert len(sizes) > 4
    assert min(sizes) < 120
    in_parts = result()
    monkeypatch.setattr(_exchange_parts, "PART_ROWS", 600)
    assert in_parts == result()


@pytest.mark.parametrize("output", ["", "--output out.csv"])
def test_a_late_error_names_its_row_and_writes_nothing(fails, write, frame, output):
    write(frame.assign(wait=frame["wait"].mask(frame.index == 590, np.inf)))
    assert "row 591" in fails(f"{PREDICT} {output}")
    assert sorted(path.name for path in Path().iterdir()) == ["model", "rows"]


def test_a_column_unlike_trainings_is_refused(fails, write, frame):
    write(frame.assign(act=frame["act"].str.upper() + "!"))
    assert "column 'act' holds values such as" in fails(PREDICT)


def test_a_model_remembers_who_opens_an_exchange(run, fails):
    said = np.random.default_rng(0).choice(["no, wrong", "thank you"], 400)
    chats = pd.DataFrame({"chat": np.arange(400) // 8, "role": ["bot", "user"] * 200, "text": said})
    chats.assign(rating=np.where(chats["role"] == "user", 1 + (said > "o"), np.nan)).to_csv("a.csv")
    run("quality train a.csv --first system --save model")
    predict = "quality predict a.csv --model model"
    assert run(predict) == run(predict, "--first", "system")
    assert "--first system" in fails(predict, "--first", "user")
    with pytest.raises(ValueError, match="first='system'"):
        dialstat.load("model").predict(io.read_transcripts("a.csv").query("dialogue < 9"))


@pytest.mark.usefixtures("symlinks")
def test_parts_of_any_name_type_and_index_give_the_plain_tables_result(
    run, model, frame, monkeypatch
):
    """Each row is a dialogue, whose id only the index holds."""
    months = pd.period_range("2027-01", periods=600, freq="M")
    frame = frame.drop(columns="dialogue").assign(time=months).rename_axis("dialogue")
    dialstat.save(model, "model")
    frame.to_csv("plain.csv")
    for folder in ("rows", "disk"):
        Path(folder).mkdir()
    frame[:250].to_parquet("rows/0.parquet.gzip")
    frame[250:].astype({"act": "category"}).to_parquet("disk/0.parquet")
    frame.to_parquet("whole.parquet.gzip")
    Path("rows/more").symlink_to("../disk")
    monkeypatch.setattr(_exchange_parts, "PART_ROWS", 60)
    expected = run("quality predict plain.csv --model model --json")
    for path in ("rows", "whole.parquet.gzip"):
        assert len(list(io.exchange_parts(path, {}, others=True))) == 10
        assert run(f"quality predict {path} --model model --order time --json") == expected
    assert len(run(f"{PREDICT} --json --output out.jsonl")) == 600
    assert pd.read_json("out.jsonl", lines=True)["time"].tolist() == list(map(str, months))


def test_a_printed_table_is_the_written_one_whatever_the_code_page(run, model, frame):
    dialstat.save(model, "model")
    frame.assign(note="不对, nein, tschüß").to_parquet("rows.parquet")
    command = "quality predict rows.parquet --model model"
    run(f"{command} --output out.csv")
    printed = subprocess.check_output(
        [sys.executable, "-m", "dialstat", *command.split()],
        env=os.environ | {"PYTHONIOENCODING": "cp1252"},
    )
    assert "不对, nein, tschüß".encode() in printed
    assert printed.decode().splitlines() == Path("out.csv").read_text("utf-8-sig").splitlines()
