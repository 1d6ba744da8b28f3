"""One row for each job that a user waits for, from the frame or the file. Linux with glibc.

python bench/speed.py jobs [--try] [text in a job's name ...]

A job is a function of a size. It builds a simulated input, and returns our call and, where another
library does the same job, that library's. --try runs each once at its small size.
"""

import json
from functools import cache, partial

import numpy as np
import pandas as pd
from hmmlearn.hmm import GaussianHMM
from scipy import stats
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC
from tables import cell, show
from twins import Twin

from dialstat import datasets, hmm, io, mdp, quality
from timings.measure import Command, scratch, seconds_and_bytes
from timings.workloads import TEXT, SequenceLoad, exchanges, logged

JOBS = {}
FEATURES, DISCOUNT = ["level", "sure"], 0.95
SETS = {"plain": FEATURES[:1], "rich": FEATURES}
SVM = "TF-IDF and LinearSVC"
LOOP = "A loop over `json.loads`"


def job(name, *sizes, unit="rows", peer=""):
    return lambda make: JOBS.setdefault(name, (make, sizes, unit, peer))


def fitted(frame, learn=mdp.fit, **options):
    return learn(mdp.Log(frame, **options), FEATURES, discount=DISCOUNT)


@job("`mdp.improve` and its `gain`", 5000, 1_000_000)
def gain(n):
    return [lambda: fitted(logged(n), mdp.improve).gain(rng=0)]


@job("`mdp.fit` and its `interval`", 5000, 1_000_000, peer="The NumPy twin")
def interval(n):
    """Where all dialogues are as long, ours adds the turn to the state, and the twin cannot."""
    rng = np.random.default_rng(1)
    frame = logged(n).assign(propensity=0.25, dialogue=np.cumsum(rng.random(n) < 1 / 20))
    return [
        lambda: fitted(frame, propensity="propensity").interval(rng=0),
        lambda: Twin(frame, FEATURES, DISCOUNT).robust(1000, rng),
    ]


@job("`mdp.policy_tree` on 4 columns, and its `rollout`", 5000, 1_000_000)
def tree(n):
    columns = [*FEATURES, "late", "topic"]
    return [lambda: mdp.policy_tree(mdp.Log(logged(n)), columns, discount=DISCOUNT).rollout()]


@job("`mdp.PolicyModel.serve`, of a tree that remembers", 1, unit="turn")
def serve(_):
    model = mdp.policy_tree(
        mdp.Log(datasets.world("novelty").simulate(2000, rng=0)), ["stuck"], discount=1
    )
    return [lambda: model.serve({"stuck": 1}, history=["ask", "tip"] * 3, old="ask", share=0.2)]


@job("`mdp.fit` and `diagnose`", 5000, 200_000)
def diagnose(n):
    return [lambda: fitted(logged(n)).diagnose(rng=0)]


@job("`mdp.compare`, 2 states", 5000, 200_000)
def compare(n):
    return [lambda: mdp.compare(mdp.Log(logged(n)), SETS, discount=DISCOUNT, rng=0)]


@job("`mdp.learning_curve`, 2 states at 4 sizes", 5000, 200_000)
def learning_curve(n):
    options = {"discount": DISCOUNT, "step": n // 80, "rng": 0}
    return [lambda: mdp.learning_curve(mdp.Log(logged(n)), SETS, **options)]


@job("`mdp.select_features`, 4 candidates", 5000, 200_000)
def select_features(n):
    candidates = [*FEATURES, "late", "topic"]
    return [lambda: mdp.select_features(mdp.Log(logged(n)), candidates, discount=DISCOUNT, rng=0)]


@job("`mdp.ab_test`, a row a dialogue", 5000, 1_000_000, peer="pandas and SciPy's t-test")
def ab_test(n):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"action": rng.choice(["A", "B"], n), "reward": rng.normal(size=n)})

    def t_test():
        arms = (rewards for _, rewards in frame.groupby("action").reward)
        return stats.ttest_ind(*arms, equal_var=False).confidence_interval()

    return [lambda: mdp.ab_test(mdp.Log(frame, dialogue=None), "A").difference("B"), t_test]


@job("`mdp.ab_test`, ten turns a dialogue", 5000, 1_000_000, peer="pandas and SciPy's t-test")
def ab_test_of_turns(n):
    rng = np.random.default_rng(0)
    dialogue = np.cumsum(rng.random(n) < 0.1)
    arm = rng.choice(["A", "B"], dialogue[-1] + 1)[dialogue]
    frame = pd.DataFrame({"dialogue": "call-" + dialogue.astype(str), "action": arm})
    frame["reward"] = rng.normal(size=n)

    def t_test():
        totals = frame.groupby("dialogue").agg({"action": "first", "reward": "sum"})
        arms = (rewards for _, rewards in totals.groupby("action").reward)
        return stats.ttest_ind(*arms, equal_var=False).confidence_interval()

    return [lambda: mdp.ab_test(mdp.Log(frame), "A").difference("B"), t_test]


def joined(frame):
    return frame["system"] + " " + frame["user"]


def svm():
    """On words and word pairs, as QualityEstimator is."""
    return make_pipeline(TfidfVectorizer(ngram_range=(1, 2)), LinearSVC())


@cache
def trained():
    frame, y = exchanges(5000)
    return quality.QualityEstimator(text=TEXT).fit(frame, y), svm().fit(joined(frame), y)


@job("`QualityEstimator.fit`", 1000, 10_000, unit="exchanges", peer=SVM)
def quality_fit(n):
    (frame, y), model = exchanges(n), quality.QualityEstimator(text=TEXT)
    return [lambda: model.fit(frame, y), lambda: svm().fit(joined(frame), y)]


@job("`QualityEstimator.predict`", 1000, 20_000, unit="exchanges", peer=SVM)
def quality_predict(n):
    (model, peer), frame = trained(), exchanges(n)[0]
    return [lambda: model.predict(frame), lambda: peer.predict(joined(frame))]


@job("`QualityStream.update`", 1, unit="exchange", peer=SVM)
def quality_update(_):
    (model, peer), frame = trained(), exchanges(1000)[0][:1]
    stream, exchange, text = model.stream(), frame.iloc[0].to_dict(), joined(frame).tolist()
    return [lambda: stream.update(exchange), lambda: peer.predict(text)]


@job("`quality.compare_groups`", 1000, 20_000, unit="exchanges")
def compare_groups(n):
    frame, y = exchanges(n)
    frame, y = frame.assign(bot=frame["dialogue"] % 2), y.where(frame.index < max(300, n // 5))
    return [lambda: quality.compare_groups(frame, y, text=TEXT, rng=0).differences()]


@job("`quality.html_report`", 500, 5000, unit="exchanges")
def html_report(n):
    return [partial(quality.html_report, *exchanges(n))]


def sequences(n):
    """Of 50 rows each, with 6 features and 5 states."""
    return SequenceLoad(1, 50, 6, 5).model().sample(n, 0)[0], np.full(n // 50, 50)


def hmmlearn(n_states):
    return GaussianHMM(n_states, implementation="scaling", n_iter=100, random_state=0)


@job("`HMM.fit`, with its search", 500, 20_000, peer="hmmlearn, one start")
def hmm_fit(n):
    data = sequences(n)
    return [lambda: hmm.HMM(5, random_state=0).fit(*data), lambda: hmmlearn(5).fit(*data)]


@job("The same on one sequence, for 2, 3, 5 and 8 states", 1000, 5000, peer="hmmlearn, one start")
def hmm_fit_of_one_sequence(n):
    loads = [SequenceLoad(1, n, d, k) for k, d in [(2, 1), (3, 2), (5, 6), (8, 6)]]
    return [
        lambda: [hmm.HMM(x.n_states, random_state=0).fit(x.X) for x in loads],
        lambda: [hmmlearn(x.n_states).fit(x.X) for x in loads],
    ]


@job("`hmm.select_n_components`, 2 to 4", 500, 10_000, peer="hmmlearn, one start")
def select_n_components(n):
    data, sizes = sequences(n), [2, 3, 4]
    return [
        lambda: hmm.select_n_components(hmm.HMM(random_state=0), *data, candidates=sizes),
        lambda: min(hmmlearn(k).fit(*data).bic(*data) for k in sizes),
    ]


def written(frame, name):
    io.write_table(frame, path := scratch(name))
    return path


@job("`io.read_table`, CSV", 1000, 1_000_000, peer="pandas, with PyArrow")
def read_csv(n):
    frame = logged(n)
    frame = frame.assign(dialogue="call-" + frame.dialogue.astype(str), confidence=frame.level / 7)
    path = written(frame, f"table{n}.csv")
    return [partial(io.read_table, path), partial(pd.read_csv, path, engine="pyarrow")]


@job("`io.read_transcripts`, JSON Lines", 1000, 20_000, unit="exchanges", peer=LOOP)
def read_transcripts(n):
    said = [
        [{"role": "user", "content": user}, {"role": "assistant", "content": system}]
        for system, user in exchanges(n)[0][TEXT].to_numpy()
    ]
    chats = pd.DataFrame({"messages": np.reshape(said, (-1, 20)).tolist()})
    chats.to_json(path := scratch(f"chats{n}.jsonl"), orient="records", lines=True)

    def loop():
        rows = []
        with open(path, encoding="utf-8") as file:
            for dialogue, line in enumerate(file):
                for message in json.loads(line)["messages"]:
                    if message["role"] == "user":
                        asked = message["content"]
                    else:
                        rows.append((dialogue, asked, message["content"]))
        return pd.DataFrame(rows, columns=["dialogue", "user", "system"])

    return [partial(io.read_transcripts, path), loop]


@job("`dialstat policy`, a whole process", 5000, 1_000_000)
def policy_command(n):
    path = written(logged(n), f"log{n}.csv")
    return [Command("policy", path, "--state", "level,sure", "--discount", DISCOUNT)]


@job("`dialstat quality report`, a whole process", 500, 20_000, unit="chats")
def report_command(n):
    """One chat in five is rated."""
    path = scratch(f"rated{n}.jsonl")
    datasets.simulate_chats(n, rng=0).to_json(path, orient="records", lines=True)
    return [Command("quality", "report", path, "--output", scratch("report.html"))]


def line(name, make, sizes, unit, peer):
    runs = [[seconds_and_bytes(call) for call in make(n)] for n in sizes]
    ours, theirs = [run[0][0] for run in runs], [run[1][0] for run in runs if peer]
    return {
        "Job": name,
        "Sizes": " / ".join(f"{n:,}" for n in sizes) + f" {unit}",
        "ms": " / ".join(cell(1e3 * seconds) for seconds in ours),
        "MiB": round(runs[-1][0][1] / 2**20),
        "Peer": peer,
        "Ratio": " / ".join(cell(b / a, 2) for a, b in zip(ours, theirs, strict=False)),
    }


def main(arguments):
    texts = [text for text in arguments if text != "--try"] or [""]
    chosen = {name: one for name, one in JOBS.items() if any(text in name for text in texts)}
    if "--try" in arguments:
        for name, (make, sizes, *_) in chosen.items():
            for call in make(sizes[0]):
                call()
            print(name, flush=True)
    else:
        show("jobs", (line(name, *one) for name, one in chosen.items()))
