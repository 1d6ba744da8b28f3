"""Categorical and Poisson HMMs beside the peers."""

from functools import partial

import numpy as np
from pomegranate.distributions import Categorical, Poisson

from dialstat import hmm
from timings.peers import gaussian_hmms
from timings.peers.gaussian_hmms import (
    DenseHMM,
    dynamax,
    dynamax_calls_of,
    estimator_calls,
    hmmlearn,
    jax,
    torch,
)

# The family, sequences, steps, states, and either symbols or columns of counts.
LOADS = [
    (family, *shape)
    for family in ["categorical", "poisson"]
    for shape in [(200, 25, 9, 12), (1, 50_000, 4, 4), (100, 200, 32, 20)]
]


def peer_model(family, n_states, size, **options):
    rng = np.random.default_rng(0)
    kind = hmmlearn.PoissonHMM if family == "poisson" else hmmlearn.CategoricalHMM
    model = kind(n_states, n_iter=1, init_params="", **options)
    model.startprob_, model.n_features = rng.dirichlet(np.ones(n_states)), size
    model.transmat_ = 0.7 * np.eye(n_states) + 0.3 * rng.dirichlet(np.ones(n_states), n_states)
    if family == "poisson":
        model.lambdas_ = rng.gamma(8, 0.5, (n_states, size))
    else:
        model.emissionprob_ = rng.dirichlet(np.ones(size), n_states)
    return model


def dynamax_calls(family, given, X):
    k, array = given.n_components, jax.numpy.asarray
    if family == "poisson":
        model = dynamax.PoissonHMM(k, given.n_features)
        emissions = {"emission_rates": array(given.lambdas_)}
    else:
        model = dynamax.CategoricalHMM(k, 1, given.n_features)
        emissions = {"emission_probs": array(given.emissionprob_[:, None])}
    chain = {"initial_probs": array(given.startprob_), "transition_matrix": array(given.transmat_)}
    X = array(X, float if family == "poisson" else int)
    return dynamax_calls_of(model, *model.initialize(**chain, **emissions), X)


def pomegranate_calls(family, given, X):
    def make():
        if family == "poisson":
            states = [Poisson(torch.tensor(row), check_data=False) for row in given.lambdas_]
        else:
            rows = given.emissionprob_[:, None]
            states = [Categorical(torch.tensor(row), check_data=False) for row in rows]
        start, steps = torch.tensor(given.startprob_), torch.tensor(given.transmat_)
        ends = torch.full_like(start, 1 / len(start))
        return DenseHMM(states, steps, start, ends, check_data=False)

    fixed, learner = make(), make()
    X = torch.tensor(X, dtype=torch.float64 if family == "poisson" else torch.int64)
    return {
        "EM step": lambda: (learner.summarize(X), learner.from_summaries()),
        "score": lambda: float(fixed.log_probability(X).sum()) + len(X) * np.log(len(fixed.ends)),
        "Viterbi": lambda: fixed.viterbi(X).numpy(),
    }


def lines(family, n_sequences, length, n_states, size):
    make = partial(peer_model, family, n_states, size)
    convert = partial(hmm.from_hmmlearn, make(), tol=None)
    X, lengths = convert().sample(n_sequences * length, 0)[0], np.full(n_sequences, length)
    X, batch = np.ascontiguousarray(X), X.reshape(n_sequences, length, -1)
    peers = {
        "hmmlearn scaling": estimator_calls(partial(make, implementation="scaling"), X, lengths),
        "dynamax": dynamax_calls(family, make(), batch),
    }
    if length <= 5000:  # it loops over the steps in Python
        peers["pomegranate"] = pomegranate_calls(family, make(), batch)
    name = f"{family}, {n_sequences} × {length:,}, {size}, {n_states}"
    return gaussian_hmms.lines(name, estimator_calls(convert, X, lengths), peers)
