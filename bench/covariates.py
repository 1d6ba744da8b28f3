"""HMMs with covariates: speed beside the peers, the intervals' coverage, and the optimum.

    python bench/covariates.py speed FOLDER | coverage [N] | optima [N]

FOLDER holds the public data. `speed` includes depmixS4 if an Rscript that has it is on the PATH.
"""

import shutil
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import softmax
from tables import show

from dialstat import hmm

DEPMIX = """
suppressMessages(library(depmixS4))
a <- commandArgs(TRUE); rows <- read.csv(a[1]); z <- reformulate(setdiff(names(rows), c("y", "s")))
lengths <- rle(rows$s)$lengths; set.seed(1)
seconds <- system.time({
  model <- depmix(y ~ 1, rows, as.integer(a[2]), transition = z, ntimes = lengths)
  capture.output(fitted <- fit(model, verbose = FALSE))
})[["elapsed"]]
cat(seconds, logLik(fitted))
"""


def simulate(rng, n_sequences, length, n_states=2, n_covariates=1, apart=2.5, noise=None):
    """The table, and the true log odds against staying. The first state is drawn evenly."""
    k, z = n_states, rng.normal(size=(n_sequences, length, n_covariates))
    odds = np.concatenate(
        [rng.uniform(-3, -1.5, (k, k, 1)), rng.normal(0, 0.8, (k, k, n_covariates))], axis=2
    )
    odds[np.diag_indices(k)] = 0
    states = np.empty((n_sequences, length), int)
    states[:, 0] = rng.integers(k, size=n_sequences)
    for t in range(1, length):
        own = odds[states[:, t - 1]]
        chances = softmax(own[..., 0] + np.einsum("sjc,sc->sj", own[..., 1:], z[:, t]), axis=1)
        states[:, t] = (chances.cumsum(axis=1)[:, :-1] < rng.random((n_sequences, 1))).sum(axis=1)
    frame = pd.DataFrame(z.reshape(-1, n_covariates)).add_prefix("z")
    y = apart * states.ravel() + (noise or rng.standard_normal)(states.size)
    return frame.assign(y=y, s=np.repeat(np.arange(n_sequences), length)), odds


def covariates(frame):
    return frame.columns.drop(["y", "s"]).tolist()


def ours(frame, n_states, **options):
    options = {"covariates": covariates(frame), "sequence": "s", "random_state": 0} | options
    return hmm.HMM(n_states, **options).fit(frame)


def timed(call, repeats):
    times = []
    for _ in range(repeats):
        began, result = time.perf_counter(), call()
        times.append(time.perf_counter() - began)
    return min(times), result


def statsmodels(frame, n_states):
    """It takes one sequence, which starts in the first matrix's stationary distribution."""
    from statsmodels.tsa.regime_switching.markov_regression import MarkovRegression

    terms = np.insert(frame[covariates(frame)].to_numpy(), 0, 1, axis=1)
    model = MarkovRegression(frame.y.to_numpy(), n_states, exog_tvtp=terms, switching_variance=True)
    return timed(lambda: model.fit(cov_type="none").llf, 2)


def depmix(frame, n_states):
    """Its covariates act on the step out of their row. R's own start-up is not counted."""
    names = covariates(frame)
    shifted = frame.assign(**frame.groupby("s")[names].shift(-1).fillna(0))
    with tempfile.TemporaryDirectory() as folder:
        shifted.to_csv(path := Path(folder) / "rows.csv", index=False)
        printed = subprocess.check_output(["Rscript", "-e", DEPMIX, path, str(n_states)], text=True)
    return tuple(map(float, printed.split()[-2:]))


def speed_row(name, frame, n_states):
    seconds, model = timed(lambda: ours(frame, n_states), 7)
    peers = {"statsmodels": statsmodels} if frame.s.nunique() == 1 else {}
    peers |= {"depmixS4": depmix} if shutil.which("Rscript") else {}
    found = {peer: fit(frame, n_states) for peer, fit in peers.items()}
    row = {"Data": name, "Ours": f"{1000 * seconds:.1f} ms, {model.score(frame):.2f}"}
    for peer in "statsmodels", "depmixS4":
        row[peer] = "{:.2f} s, {:.2f}".format(*found[peer]) if peer in found else ""
    return row | {"Speed-up": min((x for x, _ in found.values()), default=np.nan) / seconds}


def speed(folder):
    real = pd.read_csv(Path(folder) / "depmix/speed.csv")
    real = pd.DataFrame({"z0": real.Pacc.shift(fill_value=0), "y": real.rt, "s": 0})
    yield speed_row("Response times, 439 rows", real, 2)
    for shape in (1, 2000, 2, 1), (1, 10_000, 2, 2), (1, 3000, 3, 1), (300, 20, 3, 2):
        name = "{} × {:,} rows, {} states, {} covariates".format(*shape)
        yield speed_row(name, simulate(np.random.default_rng(0), *shape)[0], shape[2])


def coverage(n=200):
    """Of the transitions' coefficients and the means. Heavy tails break the model on purpose."""
    cases = {
        "100 × 20 rows, 2 states": {"n_sequences": 100, "length": 20, "n_covariates": 2},
        "1 × 500 rows, 2 states": {"n_sequences": 1, "length": 500},
        "200 × 20 rows, 3 states": {"n_sequences": 200, "length": 20, "n_states": 3},
        "100 × 20 rows, states 1.5 apart": {"n_sequences": 100, "length": 20, "apart": 1.5},
        "100 × 20 rows, t(5) noise": {"n_sequences": 100, "length": 20},
    }
    for name, case in cases.items():
        found = []
        for seed in range(int(n)):
            rng = np.random.default_rng(seed)
            noise = (
                (lambda size, rng=rng: rng.standard_t(5, size) * 0.6**0.5)
                if "t(5)" in name
                else None
            )
            frame, odds = simulate(rng, **case, noise=noise)
            table = ours(frame, k := len(odds)).summary().to_frame().loc[["transition", "mean"]]
            truth = [*odds[~np.eye(k, dtype=bool)].ravel(), *case.get("apart", 2.5) * np.arange(k)]
            found.append(table.assign(truth=truth).reset_index())
        table = pd.concat(found)
        given = table.dropna(subset="low")
        given = given.assign(covers=(given.low <= given.truth) & (given.truth <= given.high))
        slopes = given[given.term.str.startswith("z")]
        clear = slopes[slopes.truth.abs() > 0.5]
        yield {
            "Data": name,
            "Coefficients": f"{given.covers[given.parameter == 'transition'].mean():.1%}",
            "Means": f"{given.covers[given.parameter == 'mean'].mean():.1%}",
            "No interval": f"{1 - len(given) / len(table):.1%}",
            "A slope's median width": (slopes.high - slopes.low).median(),
            "Power at slopes over 0.5": f"{(clear.low * clear.high > 0).mean():.0%}",
        }


def optima(n=40):
    """The search finds the states without the covariates. Here 20 starts use them throughout."""
    gaps = []
    for seed in range(int(n)):
        rng = np.random.default_rng([1, seed])
        k, n_sequences = rng.integers(2, 5), rng.choice([1, 50])
        frame = simulate(rng, n_sequences, 1500 // n_sequences, k, 2, rng.uniform(1, 3))[0]
        best = ours(frame, k, init="random", n_init=20, n_iter=300).score(frame)
        gaps.append(best - ours(frame, k).score(frame))
    yield {"Within 1 nat": f"{(np.array(gaps) < 1).sum()} of {n}", "Largest shortfall": max(gaps)}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    study = {"speed": speed, "coverage": coverage, "optima": optima}[sys.argv[1]]
    show(sys.argv[1].capitalize(), study(*sys.argv[2:]))
