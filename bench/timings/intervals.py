"""Policy intervals beside the fastest other ways that we know to write them, which must agree.

python bench/speed.py intervals [headline] [shapes] [crossfit] [robust]
"""

import os
from pathlib import Path

import numpy as np
import twins
from scipy import stats

from dialstat import datasets, mdp
from timings import workloads
from timings.measure import best_time, line, show_ratios, timed
from timings.peers.dirichlet import dirichlet_peers


def agree(ours, theirs, *context):
    assert stats.ks_2samp(ours, theirs).pvalue > 1e-6, context


def dirichlet_line(load):
    options = {"start": load.start, "arrival_rewards": load.arrival_rewards}
    if load.discount == 1:  # with costs alone, no loop pays
        load.arrival_rewards[:] = -abs(load.arrival_rewards)
    model = mdp.from_counts(load.counts, discount=load.discount, **options)
    ours, seconds = timed(lambda: model.interval(method="dirichlet", draws=load.draws, rng=0))
    policy, times = model.policy, {}
    peers = dirichlet_peers(load, policy.action.to_numpy(), policy.value.to_numpy())
    for name, draw in peers.items():
        # A peer that is far too slow for all the draws is timed on as many as take a second.
        draws = int(np.clip(16 / best_time(lambda draw=draw: draw(16), 0)[1], 64, load.draws))
        samples, times[name] = timed(lambda draw=draw, draws=draws: draw(draws))
        times[name] *= load.draws / draws
        agree(ours.samples, samples, load, name)
    return line(load, "paper's interval", seconds, times)


def interval_line(name, frame, features, discount, method):
    given = {"propensity": "propensity"} if method == "robust" else {}
    model = mdp.fit(mdp.Log(frame, context=[], **given), features, discount=discount)
    twin = getattr(twins.Twin(frame, features, discount), method)
    ours, seconds = timed(lambda: model.interval(method=method, rng=0))
    theirs, peer = timed(lambda: twin(1000, np.random.default_rng(0)))
    assert ours.low < np.median(theirs[0] if given else theirs) < ours.high, name
    return line(f"{name}, {len(frame):,} turns", method, seconds, {"NumPy and SciPy": peer})


def crossfit_lines():
    for load in workloads.POLICIES:
        yield interval_line(
            f"{load.n_states:,} states", load.frame, ["state"], load.discount, "crossfit"
        )
    if folder := os.environ.get("DIALSTAT_DATA"):
        frame = datasets.read_deep_thought(Path(folder) / "deep_thought/level_difficulty.csv")
        following = frame.groupby("student")[["priorTutorAction", "reward"]].shift(-1)
        frame = frame.assign(
            dialogue=frame.student, action=following.priorTutorAction, reward=following.reward
        )
        yield interval_line(
            "Deep Thought", frame.dropna(subset="action"), ["Level", "probDiff"], 0.9, "crossfit"
        )


def robust_lines():
    """Uniform logging, and an old system that went by a column."""
    for load in workloads.POLICIES:
        frame = load.frame.assign(propensity=0.25)
        yield interval_line(f"{load.n_states:,} states", frame, ["state"], load.discount, "robust")
    world = datasets.world("confidence")
    for n in (1000, 100_000):
        frame = world.simulate(n, propensity=True, rng=0)
        yield interval_line("confidence", frame, ["easy"], world.discount, "robust")


SECTIONS = {
    "headline": lambda: map(dirichlet_line, [workloads.MANY_DRAWS, *workloads.POLICIES]),
    "shapes": lambda: map(dirichlet_line, workloads.WIDE_POLICIES),
    "crossfit": crossfit_lines,
    "robust": robust_lines,
}


def main(names):
    for name in names or SECTIONS:
        show_ratios(name, SECTIONS[name]())
