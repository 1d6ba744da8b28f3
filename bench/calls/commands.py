"""Whole processes, each beside a script of `pandas.read_csv` and the same library calls."""

from functools import cache

import numpy as np
import pandas as pd

import dialstat
from calls import Program, command, row, scratch
from calls.mdp import experiment, logged
from dialstat import quality

MILLION = {"sizes": (5_000, 1_000_000), "baseline": True}


@cache
def rated(n):
    """Exchanges of 20 a dialogue, with one dialogue in 20 rated."""
    rng = np.random.default_rng(0)
    words = np.array([f"word{number}" for number in range(2000)])[rng.zipf(1.3, (5, n)) % 2000]
    frame = pd.DataFrame({"dialogue": np.arange(n) // 20, "confidence": rng.random(n).round(3)})
    frame["act"] = rng.choice(["ask", "confirm", "tell"], n)
    frame["user"] = list(map(" ".join, words.T.tolist()))
    rating = (1 + 4 * frame.confidence + rng.normal(size=n)).round().clip(1, 5).astype("Int64")
    frame["rating"] = rating.where(frame.dialogue % 20 == 0)
    frame.to_csv(path := scratch(f"rated{n}.csv"), index=False)
    return path


def script(path, package, code):
    start = f"import pandas as pd, dialstat\nfrom dialstat import {package}\n"
    return {"a script": Program(f"{start}frame = pd.read_csv({str(path)!r})\n{code}")}


def quality_script(path, code):
    start = (
        "y, model = frame.pop('rating'), quality.QualityEstimator(text=['user'], random_state=0)"
    )
    return script(path, "quality", f"{start}\n{code}")


@row("dialstat policy", **MILLION)
def policy(n):
    logged(n).to_csv(path := scratch(f"log{n}.csv"), index=False)
    code = """log, state = mdp.Log(frame), ['level', 'sure']
model = mdp.improve(log, state, discount=0.95)
print(model.policy, model.interval(rng=0), model.gain(rng=0))"""
    ours = command("policy", path, "--state", "level,sure", "--discount", 0.95)
    return ours, script(path, "mdp", code)


@row("dialstat ab", **MILLION)
def ab(n):
    experiment(n).to_csv(path := scratch(f"experiment{n}.csv"), index=False)
    code = "print(mdp.ab_test(mdp.Log(frame, dialogue=None), 'A'))"
    return command("ab", path, "--one-step", "--control", "A"), script(path, "mdp", code)


@row("dialstat quality train", **MILLION)
def train(n):
    path, saved = rated(n), scratch("trained.dialstat")
    return command("quality", "train", path, "--text", "user", "--save", saved), quality_script(
        path, f"dialstat.save(model.fit(frame, y), {str(saved)!r})"
    )


@row("dialstat quality predict", **MILLION)
def predict(n):
    path, saved, output = rated(n), scratch("model.dialstat"), scratch("ratings.csv")
    frame = pd.read_csv(rated(5_000))
    y = frame.pop("rating")
    dialstat.save(quality.QualityEstimator(text=["user"]).fit(frame, y), saved)
    code = f"""ratings = dialstat.load({str(saved)!r}).rate_turns(frame).round(6)
dialstat.io.write_table(frame.join(ratings, lsuffix=' (input)'), {str(output)!r})"""
    ours = command("quality", "predict", path, "--model", saved, "--output", output)
    return ours, script(path, "quality", code)


@row("dialstat quality evaluate", note="2 folds", **MILLION)
def evaluate(n):
    ours = command("quality", "evaluate", rated(n), "--text", "user", "--folds", 2)
    return ours, quality_script(
        rated(n), "print(quality.evaluate({'x': model}, frame, y, folds=2))"
    )


@row("dialstat quality report", **MILLION)
def report(n):
    ours = command("quality", "report", rated(n), "--text", "user", "--output", scratch("a.html"))
    code = "quality.html_report(frame, y, estimator=model.set_params(target='rater'))"
    return ours, quality_script(rated(n), code)


@row("dialstat demo", sizes=(1,), unit="run", baseline=True)
def demo(_):
    return command("demo"), {"its imports": Program("from dialstat import datasets, mdp, quality")}
