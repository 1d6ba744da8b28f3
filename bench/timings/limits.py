"""dialstat on its own: threads, instruction sets, and very large inputs. Linux with glibc.

python bench/speed.py limits [threads] [memory] [parts]
"""

import multiprocessing
import time

import numpy as np
import pandas as pd
from tables import show

from dialstat import hmm, io, kernels, mdp, quality
from timings.measure import Command, best_time, forget_peak, memory_bytes, scratch
from timings.workloads import (
    MANY_DRAWS,
    POLICIES,
    SEQUENCES,
    TEXT,
    PolicyLoad,
    SequenceLoad,
    exchanges,
)


def seconds(call):
    return best_time(call, budget=0.2)[1]


def paper_interval(load, n_threads=None):
    options = {"start": load.start, "arrival_rewards": load.arrival_rewards}
    model = mdp.from_counts(load.counts, discount=load.discount, **options)
    return lambda: model.interval(method="dirichlet", draws=load.draws, rng=0, n_threads=n_threads)


def em_step(load, n_threads=None):
    return lambda: load.model(n_iter=1, tol=None, n_threads=n_threads).fit(load.X, load.lengths)


def threads():
    jobs = [
        (em_step, SEQUENCES[3]),
        (em_step, SequenceLoad(2000, 50, 29, 9, 2, "full")),
        (paper_interval, MANY_DRAWS),
        (paper_interval, POLICIES[2]),
    ]
    widest, *narrower = kernels.instruction_sets()
    settings = {"One thread": (widest, 1), **{name: (name, 2) for name in narrower}}
    for make, load in jobs:
        times = {}
        for name, (instructions, n_threads) in [*settings.items(), (widest, (widest, 2))] * 3:
            kernels.runtime.simd.select(instructions)
            times[name] = min(times.get(name, np.inf), seconds(make(load, n_threads)))
        row = {"Call": make.__name__.replace("_", " "), "Workload": load}
        yield row | {name: times[name] / times[widest] for name in settings}


def random_log(n_rows, n_states=100):
    rng = np.random.default_rng(0)
    columns = {"state": n_states, "action": 4, "reward": 3}
    frame = pd.DataFrame({name: rng.integers(n, size=n_rows) for name, n in columns.items()})
    return frame.assign(dialogue=np.arange(n_rows) // 20)


def log_to_interval(frame):
    return lambda: mdp.fit(mdp.Log(frame), ["state"], discount=0.95).interval(rng=0)


def long_fit(lengths):
    X = np.random.default_rng(0).normal(size=(10_000_000, 4))
    return lambda: hmm.GMMHMM(8, 2, init="kmeans", n_iter=5, tol=None, random_state=0).fit(
        X, lengths
    )


BIG_JOBS = {
    "k-means and 5 EM steps, 100,000 × 100 steps, 4 features, 8 × 2": lambda: long_fit(
        [100] * 100_000
    ),
    "The same as one sequence of 10 million steps": lambda: long_fit(None),
    "Log of 10 million rows, to the default interval": lambda: log_to_interval(
        random_log(10_000_000)
    ),
    "Paper's interval, 100,000 states, 900,000 counts": lambda: paper_interval(
        PolicyLoad(100_000, 900_000)
    ),
}


def megabytes(field, status=None):
    return memory_bytes(field, status) // 2**20


def big_job(name):
    call = BIG_JOBS[name]()
    forget_peak()
    before, began = megabytes("VmRSS"), time.perf_counter()
    call()
    taken = time.perf_counter() - began
    return {"Job": name, "s": taken, "Before, MiB": before, "Peak, MiB": megabytes("VmHWM")}


def memory():
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        return pool.map(big_job, BIG_JOBS, chunksize=1)


def parts():
    """`dialstat quality predict` on a folder of one Parquet file, and of ten."""
    (frame, y), model, folder = exchanges(100_000), scratch("model.dialstat"), scratch("exchanges")
    io.save(quality.QualityEstimator(text=TEXT).fit(frame[:5000], y[:5000]), model)
    rate = Command("quality", "predict", folder, "--model", model, "--output", scratch("a.parquet"))
    folder.mkdir()
    for n_files in (1, 10):
        for k in range(n_files):
            dialogues = frame["dialogue"] + k * len(frame)
            frame.assign(dialogue=dialogues).to_parquet(folder / f"{k}.parquet")
        yield {"Exchanges": f"{n_files * len(frame):,}", "Peak, MiB": megabytes("VmHWM", rate())}


def main(names):
    for section in [threads, memory, parts]:
        if section.__name__ in names or not names:
            show(section.__name__, list(section()))
