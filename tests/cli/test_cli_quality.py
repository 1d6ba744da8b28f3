import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import dialstat
from dialstat import datasets, quality

TRAIN = "quality train calls.csv --text said --save model"


@pytest.fixture
def calls(run):
    frame, y = datasets.simulate_ratings(10, rng=0)
    said = np.where(y > 3, "=fine, thanks", "no\x1b no")
    frame = frame.iloc[:, :3].assign(act=np.where(y > 4, "NA", "007"), said=said, rating=y)
    frame = frame.sort_index(axis=1)
    frame.to_csv("calls.csv", index=False)
    return frame


def fitted(calls):
    return quality.QualityEstimator(text=["said"]).fit(calls.drop(columns="rating"), calls.rating)


def test_evaluate_gives_the_librarys_table(run, calls):
    found = run("quality evaluate calls.csv --text said --folds 2 --json --plot plot.svg")
    models = {"default": quality.QualityEstimator(text=["said"])}
    expected = quality.evaluate(models, calls, "rating", folds=2).to_frame().reset_index()
    assert found["models"] == expected.to_dict("records")
    assert found["features"] == ["act", "said", "x0", "x1"]
    assert "Predicted" in Path("plot.svg").read_text()


def test_train_and_predict(run, calls):
    assert "Numbers: x0, x1\nCategories: act\nText: said" in run(TRAIN)
    out = run("quality predict calls.csv --model model --plot plot.png --plot-dialogue 3")
    table, model = pd.read_csv(io.StringIO(out)), fitted(calls)
    assert table.predicted.tolist() == model.predict(calls).tolist()
    np.testing.assert_allclose(table.expected, model.expected_rating(calls), atol=1e-6)
    np.testing.assert_allclose(table.filter(like="p_"), model.predict_proba(calls), atol=1e-6)
    assert set(table.said) == {"'=fine, thanks", r"no\x1b no"}


def test_predictions_keep_the_files_order_and_trainings_types(run, calls):
    dialstat.save(model := fitted(calls), "model")
    part = calls[calls.act == "007"].assign(turn=lambda rows: rows.index)
    part[::-1].rename(columns={"dialogue": "call"}).to_csv("new.csv", sep=";", decimal=",")
    found = run("quality predict new.csv --model model --dialogue call --order turn --json")
    expected = model.expected_rating(part)[::-1]
    assert [row["expected"] for row in found] == pytest.approx(expected)


def test_several_raters_and_unrated_rows(run, calls):
    rated = calls.rating.where(calls.index % 5 > 0)
    calls.assign(a=rated, b=rated + 1, c=rated - 1).to_csv("calls.csv", na_rep="NA")
    out = run(f"{TRAIN} --rating a,b,c --ignore rating")
    assert f"{rated.count()} rated exchanges\nNumbers: x0, x1\n" in out
    assert dialstat.load("model").classes_.tolist() == sorted(set(rated.dropna()))


@pytest.mark.parametrize("name", ["x0", "rating"])
def test_a_stray_word_does_not_turn_numbers_into_categories(fails, calls, name):
    calls.assign(**{name: calls[name].astype(str).mask(calls.index == 4, "about 3")}).to_csv(
        "calls.csv"
    )
    assert "'about 3' in row 6" in fails(TRAIN)


def test_a_row_of_units_is_no_exchange(fails, calls):
    Path("calls.csv").write_text(calls.to_csv(index=False).replace("\n", "\n,-,-,,-,-\n", 1))
    assert "no value in row 2" in fails(TRAIN)


def test_mistakes(run, fails, calls):
    assert "is the rating itself" in fails(f"{TRAIN} --features rating")
    assert "no column left" in fails(f"{TRAIN} --ignore said,act,x0,x1")
    run(TRAIN)
    assert "already an input" in fails("quality predict calls.csv --model model --output model")
    assert "calls.csv" in fails("quality predict calls.csv --model calls.csv")
    calls.drop(columns="x1").to_csv("calls.csv")
    assert "no column named 'x1'" in fails("quality predict calls.csv --model model")


def test_the_papers_experiment_on_a_made_up_lego_file(run):
    frame, y = datasets.simulate_ratings(12, rng=0)
    table = pd.DataFrame(0, frame.index, range(60))
    table[0], table[1], table[2], table[20], table[59] = frame.dialogue, "Hello", "yes", y, y
    table[20] += frame.x0 / 10
    table.to_csv("interactions.csv", sep=";", header=False, index=False)
    found = run("quality evaluate interactions.csv --corpus lego --paper --folds 2 --json")
    kappa = {row["model"]: row["kappa"] for row in found["models"]}
    assert {"SVM", "HMM", "CHMM, 5 states", "CHMM, 11 states"} < set(kappa)
    assert kappa["HMM"] > 0.7
    assert "made-up file" in run.err


def test_a_made_up_uss_file(run):
    turns = "SYSTEM\tHello\tgreet\t\nUSER\tgreat\tthank\t4,4,5\nUSER\tawful\tdeny\t1,1,2\n\n"
    Path("uss.txt").write_text(turns * 10)
    run("quality train uss.txt --corpus uss --save model")
    found = run("quality predict uss.txt --corpus uss --model model --json")
    assert [row["predicted"] for row in found] == [4, 1] * 10
