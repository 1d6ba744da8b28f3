"""A log of 12 states, 4 actions and 20 turns a dialogue. Models keep what they have worked out, so
each analysis is timed from the frame."""

from functools import cache

import numpy as np
import pandas as pd
from scipy import stats
from twins import Twin

from calls import row
from dialstat import mdp

FEATURES, DISCOUNT = ["level", "sure"], 0.95
SETS = {"plain": FEATURES[:1], "rich": FEATURES}
ROWS, FEWER_ROWS = {"sizes": (5_000, 1_000_000)}, {"sizes": (5_000, 200_000), "baseline": True}
ONCE = {"sizes": (5_000,), "baseline": True}


@cache
def logged(n):
    rng = np.random.default_rng(0)
    sizes = {"level": 6, "sure": 2, "late": 2, "topic": 3, "action": 4}
    frame = pd.DataFrame({name: rng.integers(size, size=n) for name, size in sizes.items()})
    chance = 0.3 + 0.2 * (frame.action == (frame.level + frame.sure) % 4)
    return frame.assign(dialogue=np.arange(n) // 20, reward=1.0 * (rng.random(n) < chance))


def fitted(n, **options):
    return mdp.fit(mdp.Log(logged(n), **options), FEATURES, discount=DISCOUNT)


def by_hand(frame, features=FEATURES):
    """The counts by pandas, and their optimal policy by QuantEcon."""
    from quantecon.markov import DiscreteDP

    state = frame.groupby(features).ngroup()
    n = state.max() + 1
    onward = state.groupby(frame.dialogue).shift(-1, fill_value=n)
    pair = 4 * state + frame.action
    counts = np.bincount(pair * (n + 1) + onward, minlength=4 * (n + 1) ** 2).reshape(-1, n + 1)
    counts[counts.sum(axis=1) == 0, n] = 1
    rewards = np.bincount(pair, frame.reward, len(counts)) / counts.sum(axis=1)
    steps = counts / counts.sum(axis=1, keepdims=True)
    return DiscreteDP(rewards.reshape(-1, 4), steps.reshape(-1, 4, n + 1), DISCOUNT).solve()


def one_interval(n):
    return {"one robust interval": lambda: fitted(n).interval(rng=0)}


@row("mdp.Log", **ROWS, baseline=True)
def log(n):
    frame = logged(n)
    return lambda: mdp.Log(frame), {
        "pandas: sort by dialogue, and number the turns": lambda: (
            frame.sort_values("dialogue", kind="stable").groupby("dialogue").cumcount()
        )
    }


@row("mdp.fit", **ROWS)
def fit(n):
    frame = logged(n)
    return lambda: fitted(n).policy, {"pandas and QuantEcon": lambda: by_hand(frame)}


@row("mdp.fit", note="with words for ids, actions and a feature", **ROWS)
def fit_on_words(n):
    frame = logged(n).astype({"dialogue": str, "action": str, "level": str})
    frame = frame.assign(**{name: "no. " + frame[name] for name in ["dialogue", "action", "level"]})
    return lambda: mdp.fit(mdp.Log(frame), FEATURES, discount=DISCOUNT).policy, {
        "pandas and QuantEcon": lambda: by_hand(frame.assign(action=frame.action.factorize()[0]))
    }


@row("mdp.improve", **ROWS, baseline=True)
def improve(n):
    frame = logged(n)
    return lambda: mdp.improve(mdp.Log(frame), FEATURES, discount=DISCOUNT).policy, {
        "pandas and QuantEcon, as for `fit`": lambda: by_hand(frame)
    }


@row("mdp.from_counts", sizes=(12, 10_000), unit="states")
def from_counts(n):
    from quantecon.markov import DiscreteDP
    from scipy import sparse
    from workloads import PolicyLoad

    load = PolicyLoad(n, 9 * n)
    counts, paid = load.counts, load.arrival_rewards

    def quantecon():
        table = sparse.vstack([matrix + sparse.eye_array(n + 1, k=0) * 1e-300 for matrix in counts])
        steps = sparse.diags_array(1 / table.sum(axis=1)) @ table
        actions, states = np.indices((4, n + 1)).reshape(2, -1)
        model = DiscreteDP(steps @ paid, steps, DISCOUNT, states, actions)
        return model.modified_policy_iteration(epsilon=1e-11, k=10)

    options = {"start": load.start, "discount": DISCOUNT, "arrival_rewards": paid}
    return lambda: mdp.from_counts(counts, **options).policy, {"SciPy and QuantEcon": quantecon}


@row("mdp.PolicyModel.interval", note="robust, propensities given, random ends", **ROWS)
def robust(n):
    """Where all dialogues are as long, ours adds the turn to the state, and the twin cannot."""
    rng = np.random.default_rng(1)
    frame = logged(n).assign(propensity=0.25, dialogue=np.cumsum(rng.random(n) < 1 / 20))

    def model():
        return mdp.fit(mdp.Log(frame, propensity="propensity"), FEATURES, discount=DISCOUNT)

    return lambda: model().interval(rng=0), {
        "NumPy and SciPy": lambda: Twin(frame, FEATURES, DISCOUNT).robust(1000, rng)
    }


def crossfit_by_numpy(n):
    return lambda: Twin(logged(n), FEATURES, DISCOUNT).crossfit(1000, np.random.default_rng(0))


@row("mdp.PolicyModel.interval", note="crossfit", **ROWS)
def crossfit(n):
    return lambda: fitted(n).interval(method="crossfit", rng=0), {
        "NumPy and SciPy": crossfit_by_numpy(n)
    }


@row("mdp.PolicyModel.interval", note="the default", **ROWS, baseline=True)
def interval(n):
    return lambda: fitted(n).interval(rng=0), {"crossfit in NumPy": crossfit_by_numpy(n)}


def beside_one_interval(name, call, note=""):
    @row(f"mdp.{name}", note=note, **FEWER_ROWS)
    def analysis(n):
        return lambda: call(n), one_interval(n)

    return analysis


def improved(n):
    return mdp.improve(mdp.Log(logged(n)), FEATURES, discount=DISCOUNT)


def compared(n):
    return mdp.compare(mdp.Log(logged(n)), SETS, discount=DISCOUNT, rng=0)


def curved(n):
    return mdp.learning_curve(mdp.Log(logged(n)), SETS, discount=DISCOUNT, step=n // 80, rng=0)


def selected(n):
    candidates = [*FEATURES, "late", "topic"]
    return mdp.select_features(mdp.Log(logged(n)), candidates, discount=DISCOUNT, rng=0)


doubly_robust = beside_one_interval(
    "PolicyModel.interval",
    lambda n: fitted(n).interval(method="doubly_robust", rng=0),
    "doubly robust",
)
gain = beside_one_interval("PolicyModel.gain", lambda n: fitted(n).gain(rng=0))
improved_gain = beside_one_interval(
    "PolicyModel.gain", lambda n: improved(n).gain(rng=0), "after `improve`"
)
diagnose = beside_one_interval("PolicyModel.diagnose", lambda n: fitted(n).diagnose(rng=0))
state_intervals = beside_one_interval(
    "PolicyModel.state_intervals", lambda n: fitted(n).state_intervals(rng=0)
)
uncertainty = beside_one_interval("PolicyModel.uncertainty", lambda n: fitted(n).uncertainty(rng=0))
compare = beside_one_interval("compare", compared, "2 states")
learning_curve = beside_one_interval("learning_curve", curved, "2 states at 4 sizes")
select_features = beside_one_interval("select_features", selected, "4 candidates")


@row("mdp.ModelSwitcher.observe", note="in 4 batches", **FEWER_ROWS)
def observe(n):
    batches = [batch for _, batch in logged(n).groupby(np.arange(n) // 20 * 80 // n)]

    def run():
        switcher = mdp.ModelSwitcher(SETS, discount=DISCOUNT, initial="plain", rng=0)
        return [switcher.observe(batch) for batch in batches]

    return run, one_interval(n)


def switcher_after(n):
    switcher = mdp.ModelSwitcher(SETS, discount=DISCOUNT, initial="plain", rng=0)
    switcher.observe(logged(n))
    return switcher


@row("mdp.PolicyModel.act", "mdp.ModelSwitcher.act", **ONCE)
def act(n):
    model, switcher, state = fitted(n), switcher_after(n), {"level": 2, "sure": 1}
    table = model.policy.set_index(FEATURES).action
    return lambda: (model.act(state), switcher.act(state)), {
        "two look-ups in pandas": lambda: (table[2, 1], table[2, 1])
    }


def round_trip(kept, n):
    return lambda: type(kept).from_dict(kept.to_dict()), {"`fit`": lambda: fitted(n).policy}


@row("mdp.PolicyModel.to_dict", "mdp.PolicyModel.from_dict", **ROWS, baseline=True)
def model_fields(n):
    return round_trip(fitted(n), n)


@row("mdp.ModelSwitcher.to_dict", "mdp.ModelSwitcher.from_dict", **FEWER_ROWS)
def switcher_fields(n):
    return round_trip(switcher_after(n), n)


@row("mdp.Interval.of", sizes=(1000, 1_000_000), unit="draws", baseline=True)
def interval_of(n):
    draws = np.random.default_rng(0).normal(size=n)
    return lambda: mdp.Interval.of(draws, 0.95, "dirichlet"), {
        "`numpy.quantile`": lambda: np.quantile(draws, [0.025, 0.5, 0.975])
    }


@cache
def experiment(n):
    rng = np.random.default_rng(0)
    return pd.DataFrame({"action": rng.choice(["A", "B"], n), "reward": rng.normal(size=n)})


def t_test(frame):
    return stats.ttest_ind(*(x for _, x in frame.groupby("action").reward), equal_var=False)


@row("mdp.ab_test", "mdp.ABTest.difference", "mdp.ABTest.to_frame", **ROWS)
def ab_test(n):
    def run():
        result = mdp.ab_test(mdp.Log(experiment(n), dialogue=None), "A")
        return result.difference("B"), result.to_frame()

    return run, {"pandas and SciPy's t-test": lambda: t_test(experiment(n)).confidence_interval()}


@row("mdp.sample_size", **ROWS, baseline=True)
def sample_size(n):
    return lambda: mdp.sample_size(mdp.Log(experiment(n), dialogue=None), 0.1), {
        "pandas and SciPy's t-test": lambda: t_test(experiment(n))
    }


RESULTS = ["Interval", "Diagnosis", "Comparison", "Selection", "LearningCurve"]


@row(*(f"mdp.{name}.to_frame" for name in RESULTS), "mdp.LearningCurve.crossover", **ONCE)
def frames(n):
    model, curve = fitted(n), curved(n)
    results = [model.interval(rng=0), model.diagnose(rng=0), compared(n), selected(n), curve]
    records = [result.to_frame().to_dict("list") for result in results]
    return lambda: ([one.to_frame() for one in results], curve.crossover("rich", "plain")), {
        "building those frames": lambda: list(map(pd.DataFrame, records))
    }
