"""Files as people save them give the clean file's result, or a message."""

import io
import os
from pathlib import Path

import duckdb
import pandas as pd
import pytest

POLICY = "policy --state mood --discount 0.5 --json"
# Twelve dialogues of two turns, each worth 1200.5 - 0.5 * 0.25.
TURNS = [(1, "calm", "ask", 1200.5), (2, "café", "tell", -0.25)]
TABLE = pd.DataFrame(
    [(dialogue, *turn) for dialogue in range(12) for turn in TURNS],
    columns=["dialogue", "turn", "mood", "action", "reward"],
)
CLEAN = TABLE.to_csv(index=False, lineterminator="\n")
SEMICOLONS = CLEAN.replace(",", ";")


def saved(content, name="log.csv"):
    if isinstance(content, pd.DataFrame):
        content = content.to_csv(index=False)
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return name


def check(found):
    assert found["in_sample_ecr"] == pytest.approx(1200.375)
    assert (found["n_dialogues"], found["n_transitions"]) == (12, 24)
    assert [row["mood"] for row in found["policy"]] == ["café", "calm"]


FORMS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "decimal commas": SEMICOLONS.replace(".", ","),
    "thousands points": SEMICOLONS.replace(".", ",").replace("1200", "1.200"),
    "thousands commas": CLEAN.replace("1200.5", '"1,200.5"'),
    "minus sign": CLEAN.replace("-", "−"),
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "mixed line ends": CLEAN.replace("\n", "\r", 5),
    "empty rows": CLEAN.replace("\n3,", "\n\n  \n,,,,\n3,") + ",,,,\n\n",
    "title": 'Reward by dialogue, "2027\n\n' + SEMICOLONS,
    "tabs after some ids": CLEAN.replace(",2,", "\t,2,"),
    "spaces": CLEAN.replace(",", " , "),
    "letter case": CLEAN.replace("mood", "MOOD").replace("reward", "Reward"),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "combining accent": CLEAN.replace("é", "e\u0301", 3),
    "hash and apostrophe": CLEAN.replace("\n3,", "\n#3,").replace("\n4,", "\n'4,"),
}


@pytest.mark.parametrize("form", FORMS)
def test_forms_of_csv(run, form):
    check(run(POLICY, saved(FORMS[form])))
    assert run.err == (
        "dialstat: warning: skipped 1 line(s) above the header of log.csv\n" * (form == "title")
    )


def test_parquet_and_json_lines(run):
    duckdb.from_df(TABLE).write_parquet("log.parquet")
    TABLE.to_json("log.JSONL", orient="records", lines=True)
    check(run(POLICY, "log.parquet"))
    check(run(POLICY, "log.JSONL"))


def test_other_encodings(run, fails):
    check(run(POLICY, saved(CLEAN.encode("utf-16"))))
    assert "--encoding" in fails(POLICY, saved(CLEAN.encode("cp1252")))
    check(run(POLICY, "log.csv", "--encoding", "cp1252"))


def test_standard_input(run, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(CLEAN.encode())))
    check(run(POLICY, "-"))


def test_a_workbook_and_its_sheets(run, fails):
    with pd.ExcelWriter("log.xlsx") as book:
        TABLE.to_excel(book, sheet_name="May")
        TABLE[:4].to_excel(book, sheet_name="June")
    assert "--sheet May" in fails(POLICY, "log.xlsx")
    check(run(POLICY, "log.xlsx", "--sheet", "May"))


def test_a_spreadsheets_error_among_few_numbers_is_no_state(fails):
    moods = ["1", "2"] * 11 + ["1", "#DIV/0!"]
    assert "'#DIV/0!' in row 25" in fails(POLICY, saved(TABLE.assign(mood=moods)))


def test_amounts_are_no_states(fails):
    assert "'(0.50)' in row 2" in fails(
        POLICY, saved(TABLE.assign(mood=TABLE.index.map("({}.50)".format)))
    )


def test_output_goes_in_the_format_that_its_name_says(run, fails):
    run(POLICY, saved(CLEAN), "--output", "o.xlsx")
    run(POLICY, "log.csv", "--output", "o.parquet")
    for table in (pd.read_excel("o.xlsx", engine="openpyxl"), pd.read_parquet("o.parquet")):
        assert table["action"].tolist() == ["tell", "ask"]
    assert "cannot write a table as o.xls" in fails(POLICY, "log.csv", "--output", "o.xls")


def test_a_name_is_a_local_file_and_no_pattern(run, fails):
    saved(CLEAN.replace("1200", "7"), "log1.csv")
    check(run(POLICY, saved(CLEAN, "log[1].csv")))
    for name in ["log*.csv", f"file://{Path('log1.csv').resolve()}"]:
        error = fails(POLICY, name)
        assert "No such file" in error or (os.name == "nt" and "Invalid argument" in error)


@pytest.mark.parametrize(
    "pair", [("007", "7"), ("1.10", "1.1"), ("None", "NA"), ("9" * 20, "9" * 19 + "8")]
)
def test_values_spelled_apart_stay_apart(run, pair):
    ids = TABLE.dialogue.astype(str).replace({"0": pair[0], "7": pair[1]})
    found = run(POLICY, saved(TABLE.assign(dialogue=ids, mood=[*pair] * 12)))
    assert found["n_dialogues"] == 12
    assert {row["mood"] for row in found["policy"]} == set(pair)


def test_an_empty_state_is_a_value_of_its_own(run):
    found = run(POLICY, saved(TABLE.assign(mood=["None", ""] * 12)))
    assert [(row["mood"], row["visits"]) for row in found["policy"]] == [("None", 12), (None, 12)]


def test_a_likely_slip_is_pointed_out(run):
    assert len(run(POLICY, saved(CLEAN.replace("calm", "Calm", 1)))["policy"]) == 3
    assert "both 'Calm' and 'calm'" in run.err


@pytest.mark.parametrize(
    ("text", "mark", "value"),
    [("1.234", "point", 1.234), ("1.234", "comma", 1234), ("1,234", "comma", 1.234)],
)
def test_a_decimal_mark_in_doubt(run, fails, text, mark, value):
    message = fails(POLICY, saved(TABLE.assign(reward=[text, "0"] * 12)))
    assert f"{text!r} in row 2" in message
    assert "--decimal" in message
    assert run(POLICY, "log.csv", "--decimal", mark)["in_sample_ecr"] == pytest.approx(value)


@pytest.mark.parametrize(
    "times",
    [
        ("9", "10"),
        ("9,5", "10,25"),
        ("9:59:00", "10:00:00"),
        ("2024-01-31 09:30", "2024-02-01 08:00"),
        ("31.01.2024", "01.02.2024"),
        ("12/31/2023", "1/2/2024"),
        ("31 Jan 2024", "1 Feb 2024"),
    ],
)
def test_order(run, times):
    check(run(POLICY, saved(TABLE.assign(turn=[*times] * 12)[::-1]), "--order", "turn"))


def test_dates_in_doubt(run, fails):
    saved(TABLE.assign(turn=["02/01/2024", "01/02/2024"] * 12)[::-1])
    assert "--date-format %d/%m/%Y or" in fails(f"{POLICY} log.csv --order turn")
    check(run(f"{POLICY} log.csv --order turn --date-format %d/%m/%Y"))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("log.csv", "", "is empty"),
        ("log.csv", CLEAN.partition("\n")[0], "no rows"),
        ("log.csv", CLEAN + "12,1,calm\n", "row 26 has"),
        ("log.csv", CLEAN + "12,1,calm,ask,1,5\n", "row 26 has"),
        ("log.csv", CLEAN.replace("\n9,1,", '\n9,1,"'), "quote"),
        ("log.csv", CLEAN.replace("-0.25", "#DIV/0!", 1), "'#DIV/0!' in row 3"),
        ("log.csv", CLEAN.replace("-0.25", "", 1), "row 3"),
        ("log.csv", CLEAN.replace("turn", "mood"), "several columns named 'mood'"),
        ("log.csv", CLEAN.replace(",", ":"), "--delimiter"),
        ("log.jsonl", '{"mood": 1}\n{"mood"\n', "line 3"),
        ("log.parquet", CLEAN, "log.parquet"),
        ("log.xlsx", CLEAN, "as a workbook"),
    ],
)
def test_damage_is_named(fails, name, content, message):
    assert message in fails(POLICY, saved(content, name))


def test_a_long_file_is_held_to_its_header_to_the_end(run, fails):
    rows = CLEAN + "12,1,calm,ask,1\n  \n" * 70_000
    assert run(POLICY, saved(rows + '12,1,"calm, late",ask,1'))["n_transitions"] == 70_025
    assert "line 140026 has a stray quote" in fails(
        POLICY, saved(rows + '12,1,"calm,ask,1\n12,1,calm,ask,1\n')
    )


def test_delimiter_and_quote_can_be_given(run):
    saved(CLEAN.replace(",", ":").replace("ask", '"ask'))
    check(run(POLICY, "log.csv", "--delimiter", ":", "--quote", ""))
