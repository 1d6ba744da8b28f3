"""Time dialstat's public classes beside the peers, check that they agree, and print the tables.

python bench/peers.py [a name in SECTIONS ...]
"""

import logging
import os
import platform
import sys
import warnings
from functools import partial
from importlib.metadata import version
from pathlib import Path

# Let OpenBLAS choose its own fastest kernels. This must come before NumPy loads.
for name in ["OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"]:
    os.environ.pop(name, None)

import discrete_peers
import numpy as np
import policy_peers
import sequence_peers
import twins
import workloads
from scipy import stats
from sklearn.mixture import GaussianMixture
from tables import show
from workloads import line, timed

import dialstat
from dialstat import datasets, hmm, kernels, mdp, reference


def sequence_lines(load):
    ours = sequence_peers.estimator_calls(partial(load.model, tol=None), load.X, load.lengths)
    return sequence_peers.lines(load, ours, sequence_peers.peers(load))


def agree(ours, theirs, *context):
    assert stats.ks_2samp(ours, theirs).pvalue > 1e-6, context


def dirichlet_line(load):
    options = {"start": load.start, "arrival_rewards": load.arrival_rewards}
    if load.discount == 1:  # with costs alone, no loop pays
        load.arrival_rewards[:] = -abs(load.arrival_rewards)
    model = mdp.from_counts(load.counts, discount=load.discount, **options)
    ours, seconds = timed(lambda: model.interval(method="dirichlet", draws=load.draws, rng=0))
    policy, times = model.policy, {}
    peers = policy_peers.dirichlet_peers(load, policy.action.to_numpy(), policy.value.to_numpy())
    for name, draw in peers.items():
        # A peer that is far too slow for all the draws is timed on as many as take a second.
        draws = int(
            np.clip(16 / workloads.best_time(lambda draw=draw: draw(16), 0)[1], 64, load.draws)
        )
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


def density_line(load):
    _, _, weights, means, covars = load.parameters
    weights, means, covars = weights.ravel() / len(weights), np.vstack(means), np.vstack(covars)
    peer = GaussianMixture(len(weights), covariance_type=load.covariance)
    peer.weights_, peer.means_ = weights, means
    roots = (
        np.linalg.inv(np.linalg.cholesky(covars)).swapaxes(1, 2)
        if covars.ndim == 3
        else covars**-0.5
    )
    peer.precisions_cholesky_ = roots
    mixtures = kernels.Mixtures(weights[None], means[None], covars[None])
    (ours, seconds), (theirs, peer_seconds) = (
        timed(lambda: kernels.gmm_log_density(mixtures, load.X)[:, 0]),
        timed(lambda: peer.score_samples(load.X)),
    )
    np.testing.assert_allclose(ours, theirs, rtol=1e-9)
    return line(load, "mixture density", seconds, {"scikit-learn": peer_seconds})


def conditioned_lines():
    frame, ratings = datasets.simulate_ratings(rng=0)
    X, lengths = frame.drop(columns="dialogue").to_numpy()[:4000], np.full(160, 25)
    model = hmm.ConditionedHMM(9, covariance_type="diag", objective="joint", random_state=0)
    model.fit(X, ratings[:4000], lengths)
    chain, mixtures, *_ = model._model()
    expanded = workloads.SequenceLoad(160, 25, 29, 45)
    vars(expanded)["X"], vars(expanded)["parameters"] = (
        X,
        (
            (chain.label_start[:, None] * chain.start).ravel(),
            np.einsum("ab,bij->aibj", chain.label_transitions, chain.transitions).reshape(45, 45),
            *(
                np.vstack([part] * 5)
                for part in (mixtures.weights, mixtures.means, mixtures.covariances)
            ),
        ),
    )
    peers = sequence_peers.peers(expanded)
    peers["NumPy reference"] = {
        "score": lambda: reference.log_likelihood(
            chain, X, lengths=lengths, mixtures=mixtures
        ).sum(),
        "Viterbi": lambda: (
            9 * reference.decode_labels(chain, X, lengths=lengths, mixtures=mixtures).labels
        ),
    }
    model.set_params(decoder="viterbi")
    ours = {
        "score": lambda: model.log_likelihood(X, lengths=lengths),
        "Viterbi": lambda: model.predict(X, lengths) - 1,
    }
    for call, function in ours.items():
        (expected, seconds), times = timed(function), {}
        for name, calls in peers.items():
            found, times[name] = timed(calls[call])
            np.testing.assert_allclose(found if call == "score" else np.ravel(found) // 9, expected)
        yield line("160 × 25, 29, 5 labels × 9 states", f"conditioned {call}", seconds, times)


SECTIONS = {
    "sequences": lambda: [row for load in workloads.SEQUENCES for row in sequence_lines(load)],
    "policies": lambda: [
        dirichlet_line(load) for load in [workloads.MANY_DRAWS, *workloads.POLICIES]
    ],
    "crossfit": lambda: list(crossfit_lines()),
    "robust": lambda: list(robust_lines()),
    "wide": lambda: [row for load in workloads.WIDE_SEQUENCES for row in sequence_lines(load)],
    "wide_policies": lambda: [dirichlet_line(load) for load in workloads.WIDE_POLICIES],
    "discrete": lambda: [
        row for load in discrete_peers.LOADS for row in discrete_peers.lines(*load)
    ],
    "others": lambda: [*map(density_line, workloads.SEQUENCES[:2]), *conditioned_lines()],
}


def main():
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    cpu = Path("/proc/cpuinfo")
    names = (
        [text for text in cpu.read_text().splitlines() if "model name" in text]
        if cpu.exists()
        else []
    )
    print(names[0].partition(": ")[2] if names else platform.processor())
    dialstat.show_config()
    peers = ["hmmlearn", "pomegranate", "torch", "dynamax", "jax", "numba", "quantecon"]
    print(", ".join(f"{name} {version(name)}" for name in peers))
    for name in sys.argv[1:] or SECTIONS:
        rows = SECTIONS[name]()
        ratios = [row["Ratio"] for row in rows]
        show(name, rows)
        print(f"\nGeometric mean {stats.gmean(ratios):.1f}, least {min(ratios):.1f}.", flush=True)


if __name__ == "__main__":
    main()
