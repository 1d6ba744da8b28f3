"""The problems of bench/starts.py, and the best fit to each that 200 restarts find."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pandas as pd
from hmmlearn import hmm as hmmlearn

from dialstat import datasets, hmm

N_RESTARTS, N_PEER_RESTARTS = 200, 12
DISCRETE = {"categorical": hmmlearn.CategoricalHMM, "poisson": hmmlearn.PoissonHMM}


@dataclass
class Problem:
    name: str
    X: np.ndarray
    lengths: list
    n_states: int
    kind: str = "diag"  # a type of covariance, or a discrete family
    n_mix: int = 1

    @property
    def group(self):
        if "simulated" not in self.name:
            return "Real"
        return "Discrete" if self.kind in DISCRETE else "Mixtures" if self.n_mix > 1 else "Gaussian"

    def ours(self, **options):
        if self.kind in DISCRETE:
            return hmm.HMM(self.n_states, self.kind, **options)
        return hmm.GMMHMM(self.n_states, self.n_mix, self.kind, **options)

    def peer(self, **options):
        if self.kind in DISCRETE:
            return DISCRETE[self.kind](self.n_states, **options)
        if self.n_mix > 1:
            return hmmlearn.GMMHMM(self.n_states, self.n_mix, covariance_type=self.kind, **options)
        return hmmlearn.GaussianHMM(self.n_states, self.kind, **options)


def suite(number, folder):
    """Each suite is another draw of 19 real problems and 84 simulated ones."""
    return [
        *real(number, folder),
        *real_discrete(number, folder),
        *simulated(number),
        *simulated_discrete(number),
        *simulated_panels(number),
    ]


def simulated(suite):
    """Sticky, memoryless, cyclic and left-to-right chains; one in five has heavy tails."""
    for number in range(60):
        rng = np.random.default_rng([suite, number])
        k, d, m = rng.integers(2, 9), rng.choice([1, 2, 3, 6]), 1 + (number % 10 == 9)
        k, stay = min(k, 8 // m), rng.uniform(0.8, 0.98, (k, 1))[: 8 // m]
        dynamics = ["sticky", "sticky", "sticky", "free", "cyclic", "onward"][number % 6]
        moves = {
            "sticky": rng.dirichlet(np.ones(k), k),
            "free": rng.dirichlet(np.ones(k) / 2, k),
            "cyclic": np.roll(np.eye(k), 1, axis=1),
            "onward": np.eye(k)[np.minimum(np.arange(k) + 1, k - 1)],
        }[dynamics]
        stay = stay * {"free": 0, "cyclic": 0.6}.get(dynamics, 1)
        full = bool(d > 1 and rng.random() < 0.4)
        scales = rng.lognormal(0, 0.4, (k, m, 1)) * rng.lognormal(0, 0.2, (k, m, d))
        roots = scales[..., None] * (np.eye(d) + 0.4 * rng.normal(size=(k, m, d, d)) / d**0.5)
        truth = hmm.GMMHMM.from_parameters(
            np.eye(k)[0] if dynamics == "onward" else np.ones(k) / k,
            stay * np.eye(k) + (1 - stay) * moves,
            rng.dirichlet(np.full(m, 5), k),
            rng.normal(size=(k, m, d)) * rng.uniform(1, 3) * (k / 2) ** (1 / d),
            roots @ roots.swapaxes(2, 3) if full else scales**2,
        )
        n_sequences = 20 if dynamics == "onward" else rng.choice([1, 5, 20])
        lengths = [int(rng.integers(600, 3000) // n_sequences)] * n_sequences
        X = np.vstack([truth.sample(n, rng)[0] for n in lengths])
        if number % 5 == 2:
            X += 0.5 * rng.standard_t(4, X.shape)
        yield Problem(f"simulated {number}", X, lengths, int(k), truth.covariance_type, m)


def real(suite, folder):
    """Each suite takes other rows, columns and numbers of states."""
    rng = np.random.default_rng(suite)

    def problem(name, frame, sequence, n_columns):
        columns = rng.choice(frame.columns.drop(sequence), n_columns, replace=False)
        lengths = frame.groupby(sequence, sort=False).size().tolist()
        covariance = str(rng.choice(["diag", "full"]))
        return Problem(
            name, frame[columns].to_numpy(float), lengths, int(rng.integers(3, 7)), covariance
        )

    gestures, _ = datasets.read_gesture_phase(folder / "gesture_phase")
    for name, frame in gestures.groupby("sequence"):
        yield problem(f"gesture {name}", frame, "sequence", rng.integers(2, 7))
    rooms, _ = datasets.read_occupancy(folder / "occupancy")
    for name, frame in rooms.groupby("sequence"):
        frame = frame.iloc[suite :: 1 + len(frame) // 2000]
        yield problem(f"occupancy {name}", frame, "sequence", rng.integers(2, 5))
    times = ["TotalTime", "avgstepTime", "stepTimeDeviation", "cumul_AppRatio", "cumul_F1Score"]
    tutor = pd.read_csv(folder / "deep_thought/raw_features.csv", usecols=["student", *times])
    for n_columns in (2, 3):
        frame = tutor[tutor.student.factorize()[0] % 2 == suite % 2]
        yield problem(f"Deep Thought {n_columns}", frame, "student", n_columns)
    for corpus in ("MWOZ", "SGD"):
        frame = datasets.read_uss(folder / f"uss/{corpus}.txt")[0]
        frame = frame[frame.dialogue // 150 == suite % 6]
        sizes = {turn: frame[turn].str.len() for turn in ("system", "user")}
        yield problem(corpus, frame[["dialogue"]].assign(**sizes), "dialogue", 2)
    quakes = pd.read_csv(folder / "earthquakes.csv")[["count"]].to_numpy(float)
    yield Problem("earthquakes", quakes, [len(quakes)], 3 + suite % 2)


def simulated_discrete(suite):
    """Categories and counts, under sticky or memoryless chains."""
    for number in range(60, 76):
        rng = np.random.default_rng([suite, number])
        k, kind = int(rng.integers(2, 7)), list(DISCRETE)[number % 2]
        stay = rng.uniform(0.7, 0.97, (k, 1)) * (number % 8 < 6)
        truth = DISCRETE[kind](k)
        truth.startprob_ = np.ones(k) / k
        truth.transmat_ = stay * np.eye(k) + (1 - stay) * rng.dirichlet(np.ones(k) / 2, k)
        truth.emissionprob_ = rng.dirichlet(np.full(rng.integers(k + 2, 20), 0.3), k)
        truth.lambdas_ = rng.lognormal(1, 1, (k, rng.choice([1, 2, 4])))
        n_sequences = rng.choice([1, 5, 20])
        lengths = [int(rng.integers(600, 3000) // n_sequences)] * n_sequences
        X = np.vstack([hmm.from_hmmlearn(truth).sample(n, rng)[0] for n in lengths])
        yield Problem(f"simulated {number}", X, lengths, k, kind)


def simulated_panels(suite):
    """Many short sequences whose states seldom change. A state has one or two usual categories."""
    for number in range(76, 84):
        rng = np.random.default_rng([suite, number])
        k, kind = int(rng.integers(3, 7)), "poisson" if number % 4 == 3 else "categorical"
        n_true = k + rng.integers(3)  # real data has more states than its model
        stay, n_symbols = rng.uniform(0.9, 0.995, (n_true, 1)), n_true + rng.integers(4)
        truth = DISCRETE[kind](n_true)
        truth.startprob_ = rng.dirichlet(np.ones(n_true))
        moves = rng.dirichlet(np.ones(n_true) / 2, n_true)
        truth.transmat_ = stay * np.eye(n_true) + (1 - stay) * moves
        noise, others = rng.choice([0.02, 0.1, 0.4]), rng.dirichlet(np.full(n_symbols, 0.3), n_true)
        truth.emissionprob_ = (1 - noise) * np.eye(n_true, n_symbols) + noise * others
        truth.lambdas_ = rng.lognormal(0.5, 1, (n_true, 2))
        length, model = rng.choice([8, 20, 60]), hmm.from_hmmlearn(truth)
        lengths = [int(length)] * int(rng.choice([3000, 10_000, 25_000]) // length)
        X = np.vstack([model.sample(n, rng)[0] for n in lengths])
        yield Problem(f"simulated {number}", X, lengths, k, kind)


def real_discrete(suite, folder):
    rng = np.random.default_rng(suite)

    def problem(name, X, sequences, kind):
        lengths = sequences.value_counts(sort=False).tolist()
        return Problem(
            name, np.array(X, dtype=int).reshape(len(X), -1), lengths, int(rng.integers(3, 6)), kind
        )

    frame = datasets.read_uss(folder / "uss/SGD.txt")[0]
    frame = frame[frame.dialogue // 100 == suite % 10]
    for acts in ("system_act", "user_act"):
        yield problem(acts, frame[acts].fillna("").factorize()[0], frame.dialogue, "categorical")
    tutor = pd.read_csv(folder / "deep_thought/raw_features.csv")
    tutor = tutor[tutor.student.factorize()[0] % 3 == suite % 3]
    counts = rng.choice(["hintCount", "RightApp", "WrongApp", "deletedApp"], 2, replace=False)
    yield problem("Deep Thought counts", tutor[counts], tutor.student, "poisson")
    quakes = pd.read_csv(folder / "earthquakes.csv")[["count"]].to_numpy()
    yield Problem("earthquake counts", quakes, [len(quakes)], 3 + suite % 2, "poisson")


def random_start(problem, rng):
    """Emissions from random rows or stretches of rows, under a random chain."""
    X, k, m = problem.X, problem.n_states, problem.n_mix
    width = rng.choice([1, 1, 5, 25])
    stretches = [X[t : t + width] for t in rng.choice(len(X) - width, k * m, False)]
    means = np.mean(stretches, axis=1)
    stay, moves = rng.choice([0, 0.5, 0.9]), rng.dirichlet(np.full(k, rng.choice([1, 50])), k)
    chain = np.ones(k) / k, stay * np.eye(k) + (1 - stay) * moves
    if problem.kind in DISCRETE:
        start = problem.peer()
        start.startprob_, start.transmat_ = chain
        start.lambdas_ = means + rng.uniform(0.1, 0.5, means.shape)
        seen = (np.array(stretches)[..., :1] == np.arange(X.max() + 1)).sum(axis=1)
        start.emissionprob_ = np.array([rng.dirichlet(1 + counts) for counts in seen])
        return hmm.from_hmmlearn(start)
    spread = np.atleast_2d(np.cov(X.T)) if problem.kind == "full" else X.var(axis=0)
    covars = [[spread * rng.choice([0.05, 0.3, 1])] * m for _ in range(k)]
    return hmm.GMMHMM.from_parameters(*chain, np.ones((k, m)) / m, means.reshape(k, m, -1), covars)


def peer_start(problem, seed):
    peer = problem.peer(n_iter=10 if problem.n_mix > 1 else 25, random_state=seed)
    return hmm.from_hmmlearn(peer.fit(problem.X, problem.lengths))


def restart_scores(problem):
    """hmmlearn's fits are finished by ours, so that all have the same floors on their variances."""
    starts = [
        random_start(problem, np.random.default_rng(seed))
        for seed in range(N_PEER_RESTARTS, N_RESTARTS)
    ]
    for seed in range(N_PEER_RESTARTS):
        with suppress(ValueError):  # hmmlearn's may hold a row of zeros, or NaN
            starts.append(peer_start(problem, seed))
    for model in starts:
        model.set_params(n_iter=300, tol=5e-3, n_threads=1).fit(problem.X, problem.lengths)
    return sorted((model.score(problem.X, problem.lengths) for model in starts), reverse=True)
