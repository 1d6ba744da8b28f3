"""What each term of the intervals buys: coverage and width with it taken out, on the same logs.

python bench/ablation.py [crossfit] [robust] [exact] [--logs 80] [--jobs -1]
"""

import argparse
from unittest.mock import patch

import calibration
import experiments
import numpy as np
import pandas as pd
from calibration import Setting, holds
from joblib import Parallel, delayed
from tables import show
from worlds import percent

from dialstat import datasets, mdp
from dialstat.mdp.evaluation import _folds, _scores
from dialstat.mdp.evaluation.extrapolation import _finer_states, _later_orders, _orders, _sample
from dialstat.mdp.evaluation.methods import crossfit
from dialstat.mdp.nuisances import _covariates, _learners, _outcome

NOTHING = {"(the whole method)": (crossfit, {"NO_EXTRA": crossfit.NO_EXTRA})}
CROSSFIT = NOTHING | {
    "The unseen outcome (step 4)": (crossfit, {"unseen_outcome": lambda *_: 0}),
    "Most of the pseudo-count (0.8 to 0.05)": (crossfit, {"PSEUDO_COUNT": 0.05}),
    "The end of a loop that few steps leave": (crossfit, {"FEW_WAYS_OUT": 0}),
    "The variance of choosing (step 3)": (crossfit, {"CHOICE_VARIANCE": (0, 0)}),
    "Its fall where the choice is sure": (_folds, {"TOSS_UP": 1e8, "SURE": 1e9}),
    "Student's correction": (crossfit, {"_widened": lambda samples, _: samples}),
    "Five of the six splits": (_folds, {"N_SPLITS": 1}),
}
SETTINGS = [
    Setting("small effects", 2, 20, 0.9),
    Setting("shared rewards", 2, 20, 0.9),
    Setting("slot filling", 12, 20, 1),
    Setting("no effect", 4, 100, 0.95),
    Setting("sparse", 12, 100, 0.95),
    Setting("slot filling", 12, 100, 0.95, "lopsided logging"),
    Setting("sparse", 4, 300, 0.99, "lopsided logging"),
    Setting("one action", 4, 300, 1, "lopsided logging"),
    Setting("no effect", 2, 1000, 1),
    Setting("sparse", 2, 1000, 0.99),
]


def as_if_nothing_built_up(*terms):
    return _later_orders.with_later_orders(*terms[:-1], False)


ROBUST = NOTHING | {
    "Later orders: all that the first order tells": (_later_orders, {"OF_FIRST": 0}),
    "Later orders: all that the second order tells": (_later_orders, {"OF_SECOND": 0}),
    "Later orders: the shrinkage of those two": (_later_orders, {"CLEAR": 0}),
    "Later orders: the allowance where a count matters": (
        _sample,
        {"with_later_orders": as_if_nothing_built_up},
    ),
    "Finer states": (_finer_states, {"MOST_PARTS": 0}),
    "Finer states: the plainer model beside them": (_sample, {"averaged": lambda x: x[-1]}),
    "Finer states: the second part": (_finer_states, {"MOST_PARTS": 1}),
    "Finer states: the count of costly choices": (_finer_states, {"COST_SIGNIFICANCE": -1}),
    "Finer states: the lenient test (p from 0.1 to 0.001)": (
        _finer_states,
        {"SIGNIFICANCE": 0.001},
    ),
    "Finer states: the ends in the last band": (_finer_states, {"ENDS": 1}),
    "The optimism of `improve`": (_orders, {"optimism": lambda *_: 0}),
    "The variance of choosing": (_orders, {"selection_error": lambda *_: 0}),
    "Few degrees of freedom where few users weigh": (_orders, {"satterthwaite": lambda *_: 1e9}),
}
WORLDS = [
    ("markov", 30),
    ("markov", 500),
    ("variety", 100),
    ("novelty", 100),
    ("reminders", 100),
    ("trust", 1000),
    ("mismatch", 1500),
    ("rare sale", 500),
    ("fixed horizon", 100),
    ("scattered", 300),
    ("engagement", 1000),
    ("last straw", 1000),
    ("spacing", 500),
    ("imbalance", 1000),
    ("wrong move", 500),
    ("long tutor", 200),
    ("haggling", 2000),
    ("idle", 300),
]
EXACT = NOTHING | {
    "The slope of the variance": (_scores, {"variance_slope": lambda *_: 0}),
    "The outcome model": (_outcome, {"_slopes": lambda _, n_actions, *__: np.zeros(n_actions)}),
    "The products of two inputs": (_learners, {"MOST_PRODUCTS": 0}),
    "The combination of few-valued columns": (_covariates, {"_crossed": lambda _: []}),
    "The tree": (_learners.Terms, {"of": _learners.Terms._with_products}),
}
EXPERIMENTS = [
    "Rates of 0.46%, 9,700 and 300",
    "A covariate that explains 90%",
    "Confounded by x times y",
    "Confounded by the parity of three flags",
    "Confounded by two bands of x",
]


def each(ablations, call, *arguments):
    for name, (owner, changes) in ablations.items():
        with patch.multiple(owner, **changes):
            yield {"Without": name} | call(*arguments)


def judged(model, method, value, gain, seed):
    model = mdp.PolicyModel.from_dict(model.to_dict())  # so that nothing is remembered
    evaluator, (policy, logged) = model._evaluator([None, "logged"], (), seed, 1)
    try:
        found = evaluator.interval(method, 0.95, 300, policy, logged)
    except mdp.TooLittleData:
        return {}
    row = {
        "Gain": holds(found, gain),
        "width": found.width,
        "found": found.low > 0 if gain > 0 else None,
    }
    if value is not None:
        row["Value"] = holds(evaluator.interval(method, 0.95, 300, policy), value)
    return row


def summary(parts, targets):
    table = pd.DataFrame([row for rows in parts for row in rows])
    table["outlier"] = table.width > 3 * table.groupby(["Without", "setting"]).width.transform(
        "median"
    )
    table["width"] /= table.groupby(["setting", "seed"]).width.transform("first")
    for name, own in table.groupby("Without", sort=False):
        row, by_setting = {"Without": name}, own.groupby("setting")
        for target in targets:
            row[target] = percent(own[target])
            row[f"{target}, worst"] = by_setting[target].agg(percent).min()
        width = round(np.exp(np.log(own.width).mean()), 2)
        yield row | {"Width": width, "Very wide": percent(own.outlier), "Power": percent(own.found)}


def of_crossfit(setting, n_logs):
    rows = []
    for seed in range(n_logs):
        model, _, value, logged = calibration.learned(setting, seed)
        found = each(CROSSFIT, judged, model, "crossfit", value, value - logged, seed)
        rows += [row | {"setting": repr(setting), "seed": seed} for row in found]
    return rows


def imbalance():
    """The end charges for leaning either way, so the first order is 0 and the second is not."""

    def turn(s, action):
        lean = int(np.clip(s.lean + (1 if action == "a" else -1), -12, 12))
        paid = 0.1 * (action == "a")
        return [(0.75, paid, {"lean": lean}), (0.25, paid - 0.1 * lean**2, None)]

    return datasets.World.of_rules([(1, {"s": 0, "lean": 0})], ("a", "b"), turn, ["s"], noise=0.3)


def scattered():
    """An action's hidden cost differs among 24 states, so `improve` has much noise to follow."""

    def turn(s, action):
        debt = int(np.clip(s.debt + (action == "a") * (1 if s.topic % 2 else -1), -6, 6))
        onward = [(0.75 / 24, 0, {"topic": topic, "debt": debt}) for topic in range(24)]
        return [*onward, (0.25, 0.8 * (action == "a") - 0.5 * s.debt, None)]

    starts = [(1 / 24, {"topic": topic, "debt": 0}) for topic in range(24)]
    return datasets.World.of_rules(starts, ("a", "b"), turn, ["topic"], noise=0.3)


def idle():
    """No action matters in any of 30 states, so whatever a learner sees in them is noise."""
    process = datasets.random_process("no effect", 30, rng=0)
    return datasets.World(process, ["state"], 0.95, np.full((30, 4), 0.25))


def of_robust(name, n_dialogues, n_logs):
    own, rows = {"imbalance": imbalance, "scattered": scattered, "idle": idle}, []
    world = own[name]() if name in own else datasets.world(name)
    for seed in range(n_logs):
        log = mdp.Log(world.simulate(n_dialogues, rng=seed), context=list(world.context))
        model = (mdp.improve if seed % 2 else mdp.fit)(log, world.features, discount=world.discount)
        found = each(
            ROBUST, judged, model, "robust", None, world.value(model) - world.value(), seed
        )
        rows += [row | {"setting": f"{name} {n_dialogues}", "seed": seed} for row in found]
    return rows


def of_exact(name, n_logs):
    def tested(experiment):
        try:
            found = experiments.ours(experiment).difference("B")
        except mdp.TooLittleData:
            return {}
        shown = found.low > 0 if experiment.truth else None
        return {"Gain": holds(found, experiment.truth), "width": found.width, "found": shown}

    return [
        row | {"setting": name, "seed": seed}
        for seed, rng in enumerate(experiments.seeded(name, n_logs))
        for row in each(EXACT, tested, experiments.DESIGNS[name](rng))
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["crossfit", "robust", "exact"])
    parser.add_argument("--logs", type=int, default=80)
    parser.add_argument("--jobs", type=int, default=-1)
    args = parser.parse_args()
    studies = {
        "crossfit": ([delayed(of_crossfit)(x, args.logs) for x in SETTINGS], ["Value", "Gain"]),
        "robust": ([delayed(of_robust)(*x, args.logs) for x in WORLDS], ["Gain"]),
        "exact": ([delayed(of_exact)(x, args.logs) for x in EXPERIMENTS], ["Gain"]),
    }
    for part in args.parts:
        jobs, targets = studies[part]
        show(part, list(summary(Parallel(args.jobs)(jobs), targets)))


if __name__ == "__main__":
    main()
