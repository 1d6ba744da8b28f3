import io
import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pages import MARKUP, Page, as_written_and_as_shown
from transcript_layouts import LAYOUTS, dialogues, openai

from dialstat.io import read_transcripts
from dialstat.quality import html_report


def chats(size=40, complaint="that is wrong", bots=("old", "new")):
    """Simulated: the first bot is complained of more often, and the reply is then rated low."""
    rng, rows = np.random.default_rng(0), []
    for dialogue in range(size):
        for _ in range(3):
            wrong = rng.random() < (0.2 if dialogue % 2 else 0.7)
            shared = f"{bots[dialogue % 2]}{dialogue}", bots[dialogue % 2]
            rows.append((*shared, "user", complaint if wrong else "thank you", None))
            rows.append((*shared, "system", "I see", 1 if wrong else 5))
    return pd.DataFrame(rows, columns=["dialogue", "bot", "speaker", "text", "rating"])


def report(run, table, options=""):
    table.to_csv("chats.csv", index=False)
    assert run(f"quality report chats.csv {options}") == "Wrote chats-report.html\n"
    return Path("chats-report.html").read_text(encoding="utf-8")


def test_the_page_has_the_groups_the_accuracy_and_the_worst(run):
    table = chats()
    page = Page(report(run, table, "--worst 2"))
    mean = table.groupby("bot")["rating"].mean()
    assert f"new 20 20 {mean['new']:.2f}" in page.text
    assert "new is higher" in page.text
    assert "It beats the baseline" in page.text
    assert page.text.count("people 1.00 · went wrong at turn 1 of 3") == 2
    assert "wrong ”" in page.text
    assert "polyline" in page.tags


def test_markup_stays_text(run, tmp_path):
    table = chats(complaint=MARKUP, bots=(MARKUP, "<u>")).rename(columns={"bot": "<i>"})
    report(run, table, "--by <i> --title <q>")
    for page in as_written_and_as_shown(tmp_path / "chats-report.html"):
        assert f"user {MARKUP} system" in page.text
        assert not page.tags & {"script", "img", "link", "u", "i", "q"}
        assert not page.attributes & {"src", "href", "onerror"}


def test_thumbs_for_dialogues_and_a_group_with_too_few(run):
    table = chats()
    good = table.groupby("dialogue")["rating"].transform("mean") > 3
    table["thumb"] = good.map({True: "up", False: "down"}).mask(table.index >= 6 * 34)
    table.loc[table.index < 6 * 3, "bot"] = "beta"
    page = Page(report(run, table, "--dialogue-rating thumb --labels down,up"))
    assert "7 of beta" in page.text
    assert "up ” counts as 1" in page.text
    assert "34 rated dialogues" in page.text
    assert "polyline" not in page.tags


def test_a_useless_model_is_called_so(run):
    table = chats().assign(text=lambda x: np.random.default_rng(1).permutation(x["text"]))
    assert "not clearly better" in Page(report(run, table.drop(columns="bot"))).text


def test_ratings_left_in_the_table_are_no_feature():
    frame = read_transcripts(chats(12))
    assert "rating" not in html_report(frame, frame["rating"]).partition("<footer>")[2]
    with pytest.raises(ValueError, match="needs 10 rated dialogues, but there are 4"):
        html_report(frame[:12], "rating")


def test_too_few_ratings_lead_to_the_page_that_needs_none(run, fails):
    table = chats().assign(rating=lambda x: x["rating"].where(x.index < 12))
    assert "There are no ratings" in Page(report(run, table, "--ignore rating")).text
    assert "give --ignore rating" in fails("quality report chats.csv --output other.html")


def test_the_finding_allows_that_a_refusal_may_be_right(run):
    table = chats(complaint="a refund").replace("I see", "I am unable to refund that ticket")
    finding = Page(report(run, table.drop(columns="rating"))).text.partition("exchanges in all")[0]
    assert "declines" in finding
    assert "right to turn down" in finding


def test_other_commands_read_transcripts(run, fails, tmp_path):
    table = chats().assign(copy=lambda x: x["rating"])
    path = openai(tmp_path, dialogues(table, ["bot"]))
    assert "copy" not in run("quality train --save m.dialstat", path)
    rated = pd.read_csv(io.StringIO(run("quality predict --model m.dialstat", path)))
    assert (rated["predicted"] == rated["rating"]).all()
    table.astype(object).replace({5: "five"}).to_csv("chats.csv", index=False)
    line = table.index[table["rating"] == 5][0] + 1
    assert f"'five' in the exchange from line {line}," in fails("quality report chats.csv")


def test_the_messages_may_be_named(run, fails, tmp_path):
    text = openai(tmp_path, dialogues(chats(), ["bot"])).read_text()
    records = (json.loads(line) for line in text.splitlines())
    lines = (json.dumps({"raw": x["messages"], "masked": x["messages"][:2]}) for x in records)
    Path("two.jsonl").write_text("\n".join(lines))
    assert "give --messages raw" in fails("quality train two.jsonl --save m.dialstat")
    run("quality train two.jsonl --messages raw --save m.dialstat")
    assert Path("m.dialstat").exists()


def test_dbdc3_gives_one_report_in_every_layout(run, data, tmp_path):
    table = pd.read_csv(data / "dbdc3/english.csv", keep_default_na=False, na_values=[""])
    some = table.drop_duplicates("dialogue").groupby("bot").head(10)["dialogue"]
    table = table[table["dialogue"].isin(some)]
    expected = report(run, table)
    assert "Which bot is better?" in Page(expected).text
    for layout in LAYOUTS:
        run("quality report --output r.html", layout(tmp_path, dialogues(table, ["bot", "split"])))
        assert Path("r.html").read_text(encoding="utf-8") == expected


def test_from_no_ratings_to_a_comparison(run, fails):
    table = chats()
    page = Page(report(run, table.drop(columns="rating")))
    assert "no ratings" in page.text
    assert Page(report(run, table.assign(rating=None))).text == page.text
    counts = pd.read_csv(io.StringIO(run("quality signals chats.csv")), index_col="dialogue")
    later = table[table.groupby("dialogue").cumcount() > 0]
    assert counts["complaints"].sum() == (later["text"] == "that is wrong").sum()

    assert "30 of the 40 dialogues" in run("quality sheet chats.csv --size 30 --scale 0 10")
    assert "may hold ratings" in fails("quality sheet chats.csv")
    assert "no rating yet" in fails("quality report chats.csv --rating-sheet chats-ratings.xlsx")
    sheet = pd.read_excel("chats-ratings.xlsx", engine="openpyxl")
    sheet["rating"] = 10 - 3 * sheet["conversation"].str.count("wrong")
    sheet.to_excel("done.xlsx", index=False)
    page = Page(report(run, table.drop(columns="rating"), "--rating-sheet done.xlsx"))
    assert "new is rated higher than old" in page.text
    assert "below 5" in page.text
    assert "30 rated dialogues" in run("quality train chats.csv --rating-sheet done.xlsx --save m")


def test_a_judge_alone_by_week(run):
    table = chats(120).rename(columns={"rating": "judged"})
    table["day"] = (pd.Timestamp("2027-01-04") + pd.to_timedelta(table.index // 36, "D")).strftime(
        "%d.%m.%Y"
    )
    options = "--scores judged --by day --period week --date-format %d.%m.%Y"
    page = Page(report(run, table, options)).text
    assert "no clear change from week 2027-01-04 to 2027-01-18" in page


def test_tau_bench_as_it_is(run, data):
    path = data / "transcripts/tau_airline.json.gz"
    run("quality report --output r.html", path)
    page = Page(Path("r.html").read_text(encoding="utf-8")).text
    assert "200 dialogues of 1,490 exchanges in all, with 1,490 user messages" in page
    assert "a tool fails 36 " in page
    run("quality report --output r.html --rating reward --cluster task_id", path)
    page = Page(Path("r.html").read_text(encoding="utf-8")).text
    bounds = re.search(r"The mean rating is 0.42 \[(.*?), (.*?)\]", page).groups()
    assert list(map(float, bounds)) == pytest.approx([0.32, 0.52], abs=0.011)


def test_a_model_of_tools_rates_a_file_that_has_none(run, data):
    tau = data / "transcripts/tau_airline.json.gz"
    assert "tool_errors" in run("quality train --rating reward --cluster task_id --save m", tau)
    chats(4).to_csv("chats.csv", index=False)
    assert len(pd.read_csv(io.StringIO(run("quality predict chats.csv --model m")))) == 12
