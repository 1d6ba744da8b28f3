"""Each peer as {call: function} on one workload, in float64 and set up outside the timing.

"score" returns the log-likelihood, "Viterbi" the states, and "EM step" any means after one step.
"""

from timeit import default_timer, timeit

import jax
import numpy as np
import torch
from dynamax import hidden_markov_model as dynamax
from hmmlearn import hmm as hmmlearn
from pomegranate.distributions import Normal
from pomegranate.gmm import GeneralMixtureModel
from pomegranate.hmm import DenseHMM

from timings.measure import line, timed

jax.config.update("jax_enable_x64", True)
torch.set_default_dtype(torch.float64)


def estimator_calls(make, X, lengths):
    """For a model with hmmlearn's methods."""
    fixed, learner = make(), make().set_params(n_iter=1)
    given = vars(learner).copy()

    def em_step():
        vars(learner).update(given)
        return getattr(learner.fit(X, lengths), "means_", None)

    return {
        "EM step": em_step,
        "score": lambda: fixed.score(X, lengths),
        "Viterbi": lambda: fixed.predict(X, lengths),
    }


def hmmlearn_calls(load, implementation):
    start, steps, weights, means, covars = load.parameters
    options = {"covariance_type": load.covariance, "implementation": implementation}

    def model():
        if load.n_mix == 1:
            made = hmmlearn.GaussianHMM(load.n_states, n_iter=1, init_params="", **options)
            made.means_, made.covars_ = means[:, 0], covars[:, 0]
        else:
            made = hmmlearn.GMMHMM(load.n_states, load.n_mix, n_iter=1, init_params="", **options)
            made.weights_, made.means_, made.covars_ = weights, means, covars
            made.n_features = load.n_features
            made._init_covar_priors()
            made._fix_priors_shape()
            made._init = lambda *_: None  # it would run k-means and then discard the result
        made.startprob_, made.transmat_ = start, steps
        return made

    fixed = model()
    return {
        "EM step": lambda: model().fit(load.X, load.lengths).means_,
        "score": lambda: fixed.score(load.X, load.lengths),
        "Viterbi": lambda: fixed.predict(load.X, load.lengths),
    }


def pomegranate_calls(load):
    start, steps, weights, means, covars = (torch.tensor(part) for part in load.parameters)
    X = torch.tensor(load.X).reshape(load.n_sequences, load.length, -1)

    def state(k):
        parts = [
            Normal(m.clone(), c.clone(), load.covariance, check_data=False)
            for m, c in zip(means[k], covars[k], strict=True)
        ]
        if load.n_mix == 1:
            return parts[0]
        return GeneralMixtureModel(parts, weights[k].clone(), check_data=False)

    def model():
        states = [state(k) for k in range(load.n_states)]
        # Every state ends alike, so the ends only add a constant to the likelihood.
        ends = torch.full_like(start, 1 / load.n_states)
        return DenseHMM(states, steps.clone(), start.clone(), ends, check_data=False)

    fixed, learner = model(), [model()]

    def em_step():
        made = learner[0]
        made.summarize(X)
        made.from_summaries()
        return np.array(
            [
                [p.means.numpy().copy() for p in getattr(d, "distributions", [d])]
                for d in made.distributions
            ]
        )

    return {
        "EM step": em_step,
        "score": lambda: float(fixed.log_probability(X).sum()) + len(X) * np.log(load.n_states),
        "Viterbi": lambda: fixed.viterbi(X).numpy(),
    }


def dynamax_model(load):
    start, steps, weights, means, covars = map(jax.numpy.asarray, load.parameters)
    full, k, d = load.covariance == "full", load.n_states, load.n_features
    spread = {"emission_covariances": covars} if full else {"emission_scale_diags": covars**0.5}
    emissions = {"emission_means": means} | spread
    if load.n_mix == 1:
        model = (dynamax.GaussianHMM if full else dynamax.DiagonalGaussianHMM)(k, d)
        emissions = {name: value[:, 0] for name, value in emissions.items()}
    else:
        kind = dynamax.GaussianMixtureHMM if full else dynamax.DiagonalGaussianMixtureHMM
        model, emissions = kind(k, load.n_mix, d), emissions | {"emission_weights": weights}
    return model, *model.initialize(initial_probs=start, transition_matrix=steps, **emissions)


def dynamax_calls(load):
    X = jax.numpy.asarray(load.X.reshape(load.n_sequences, load.length, -1))
    return dynamax_calls_of(*dynamax_model(load), X)


def dynamax_calls_of(model, params, props, X):
    state = model.initialize_m_step_state(params, props)

    @jax.jit
    def em_step(params, X):
        statistics, _ = jax.vmap(lambda x: model.e_step(params, x, None))(X)
        return model.m_step(params, props, statistics, state)[0]

    score = jax.jit(jax.vmap(model.marginal_log_prob, in_axes=(None, 0)))
    decode = jax.jit(jax.vmap(model.most_likely_states, in_axes=(None, 0)))
    return {
        "EM step": lambda: getattr(
            jax.block_until_ready(em_step(params, X)).emissions, "means", None
        ),
        "score": lambda: float(np.asarray(score(params, X)).sum()),
        "Viterbi": lambda: np.asarray(decode(params, X)),
    }


def peers(load):
    found = {f"hmmlearn {kind}": hmmlearn_calls(load, kind) for kind in ["log", "scaling"]}
    if load.unequal:  # the others would pad to the longest, or go one length at a time
        return found
    if load.length <= 5000:  # it loops over the steps in Python
        found["pomegranate"] = pomegranate_calls(load)
    return found | {"dynamax": dynamax_calls(load)}


def lines(workload, ours, peers):
    """Every peer's answer is checked. Those that come near the fastest are timed with care."""
    for call, function in ours.items():
        (expected, seconds), rough = timed(function), {}
        for name, calls in peers.items():
            began = default_timer()
            found, rough[name] = calls[call](), default_timer() - began
            if name == "dynamax" or rough[name] < 0.5:  # the first run compiles, or warms up
                rough[name] = timeit(calls[call], number=1)
            if expected is not None:
                # dynamax's M-step has a prior, which moves the means of states with few rows.
                room, share = (
                    (0.05, 0.9) if (name, call) == ("dynamax", "EM step") else (1e-5, 0.999)
                )
                agree = np.isclose(np.ravel(found), np.ravel(expected), rtol=1e-7, atol=room)
                assert agree.mean() > share, (workload, call, name, agree.mean())
        near = [name for name in peers if rough[name] < 3 * min(rough.values())]
        yield line(workload, call, seconds, {name: timed(peers[name][call])[1] for name in near})
