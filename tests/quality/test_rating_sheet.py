import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest
from scipy import stats

from dialstat.io import read_table, write_table
from dialstat.quality import QualityEstimator, compare_groups, evaluate, html_report, rating_sheet


def chats(sizes=(540, 60)):
    """Simulated. A spreadsheet would change such ids, and run such texts."""
    bot = np.repeat(["old", "new"], sizes)
    ids = [f"{i:04}" for i in range(len(bot))]
    said = [f"=SUM({i}) é\r\nx\x07" for i in range(len(bot))]
    return pd.DataFrame({"dialogue": ids, "bot": bot, "user": said, "system": "<r>Hello</r>"})


def truth(frame, rng):
    noise = rng.choice([-1, 0, 1], len(frame))
    return pd.Series(np.where(frame["bot"] == "new", 4, 2) + noise, frame["dialogue"])


@pytest.fixture(scope="module")
def filled():
    frame = chats()
    sheet = rating_sheet(frame, 60, by="bot", rng=0)
    return frame, sheet.assign(rating=sheet["dialogue"].map(truth(frame, np.random.default_rng(0))))


def test_groups_get_equal_parts_or_all_that_they_have():
    frame = chats((90, 10)).assign(bot=np.repeat([*"abc"], [70, 25, 5]))
    sheet = rating_sheet(frame, 45, by="bot", rng=0).merge(frame)
    assert sheet["dialogue"].is_unique
    assert sheet.groupby("bot").size().to_dict() == {"a": 20, "b": 20, "c": 5}
    assert sheet.groupby("bot")["chance"].mean().tolist() == pytest.approx([20 / 70, 20 / 25, 1])
    assert len(rating_sheet(frame, 1000, by="bot")) == 100


def test_each_dialogue_comes_as_often_as_its_chance_says():
    frame, rng = chats((8, 4)), np.random.default_rng(0)
    drawn = pd.concat([rating_sheet(frame, 4, by="bot", rng=rng) for _ in range(300)])
    found = drawn.groupby("dialogue")["chance"].agg(["size", "first"])
    tails = stats.binom.cdf(found["size"], 300, found["first"])
    assert len(found) == 12
    assert (abs(tails - 0.5) < 0.5 - 0.001 / 24).all()  # a fair draw fails one seed in 1,000


def test_a_workbook_goes_to_a_colleague_and_back(filled, tmp_path):
    (frame, sheet), path = filled, tmp_path / "sheet.xlsx"
    rating_sheet(frame, 60, by="bot", rng=0, path=path)
    with pytest.raises(FileExistsError, match="may hold ratings"):
        rating_sheet(frame, 60, path=path)
    book = openpyxl.load_workbook(path)
    cells = [cell for row in book.active for cell in row]
    assert not {cell.data_type for cell in cells} - {"s", "n"}
    assert not {cell.value for cell in cells} & {"old", "new"}
    for row, rating in enumerate(sheet["rating"], 2):
        book.active.cell(row, 3, rating)
    book.save(path)
    write_table(read_table(path)[::-1], tmp_path / "sorted.csv")
    expected = compare_groups(frame, sheet, None, scores=False).to_frame()
    returned = [read_table(path), read_table(tmp_path / "sorted.csv"), pl.from_pandas(sheet)]
    returned.append(sheet.rename(columns=str.title).assign(**{"Rating notes": "fine"}))
    for back in *returned, pd.read_excel(path, dtype={"dialogue": str}, engine="openpyxl"):
        found = compare_groups(frame, back, None, scores=False).to_frame()
        pd.testing.assert_frame_equal(found, expected)


def test_its_own_groups_get_welchs_interval_and_the_whole_a_weighted_mean(filled):
    frame, sheet = filled
    each = sheet.merge(frame).groupby("bot")["rating"]
    test = stats.ttest_ind(each.get_group("new"), each.get_group("old"), equal_var=False)
    gap = compare_groups(frame, sheet, scores=False).difference("new", "old")
    assert (gap.low, gap.high) == pytest.approx(test.confidence_interval())
    whole = compare_groups(frame, sheet, None, scores=False).to_frame()["mean"].item()
    assert whole == pytest.approx(0.9 * each.mean()["old"] + 0.1 * each.mean()["new"])
    assert f"The mean rating is {whole:.2f}" in html_report(frame, sheet, scores=False)


@pytest.mark.parametrize("judged", [False, True])
def test_other_groups_are_covered_though_the_sheet_is_left_half_done(judged):
    """The weeks differ only in the new bot's share, which the draw evens out."""
    rng, frame, misses = np.random.default_rng(1), chats(), 0
    week = np.r_[np.arange(540) % 2, np.ones(60, int)]
    gap = 2 * 60 / 330
    for _ in range(200):
        y, sheet = truth(frame, rng), rating_sheet(frame, 160, by="bot", rng=rng)
        sheet["rating"] = sheet["dialogue"].map(y)[:110]
        scores = y.to_numpy() + rng.normal(0, 0.5, 600) if judged else False
        found = compare_groups(frame, sheet, week, scores=scores).difference(1, 0)
        misses += not found.low < gap < found.high
    assert misses <= stats.binom.isf(0.001, 200, 0.05)  # a true 5% fails one seed in 1,000


def test_models_learn_from_a_sheet_with_two_raters(filled):
    frame, sheet = filled
    sheet = sheet.assign(**{"Rating 2": sheet["rating"].astype(str).mask(sheet.index < 9, "n/a")})
    model = QualityEstimator().fit(frame, dialogue_ratings=sheet)
    assert (
        model.rate_dialogues(frame)["expected"].corr(truth(frame, np.random.default_rng(0))) > 0.5
    )
    assert evaluate({"m": model}, frame, dialogue_ratings=sheet, folds=2).y.count() == 60
    with pytest.raises(ValueError, match="pass it as dialogue_ratings"):
        model.fit(frame, sheet)


def at(sheet, column, value):
    return sheet.assign(**{column: sheet[column].astype(object).mask(sheet.index == 3, value)})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda x: at(x, "dialogue", "9999"), "'9999', which is no dialogue.*another export"),
        (lambda x: at(x, "dialogue", x["dialogue"][0]), "twice"),
        (lambda x: at(x, "dialogue", None), "names no dialogue"),
        (lambda x: x.assign(dialogue=sorted(x["dialogue"])), "sorted alone"),
        (lambda x: at(x, "rating", 44), "'44', which is no number from 1 to 5"),
        (lambda x: at(x, "rating", "good"), "'good', which is no number"),
        (lambda x: at(x, "chance", None), "was not drawn for it"),
        (lambda x: x.assign(rating=np.nan), "no rating yet"),
        (lambda x: x[["dialogue", "conversation", "rating"]], "lost its column 'chance'"),
        (lambda x: x.assign(drawn_from=500), "cannot stand for these 600"),
    ],
)
def test_a_spoiled_sheet_is_refused(filled, change, message):
    frame, sheet = filled
    with pytest.raises(ValueError, match=message):
        compare_groups(frame, change(sheet))
