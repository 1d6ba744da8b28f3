"""Each kernel beside its reference: check the result, then time both. Run with `pytest bench`."""

from dataclasses import replace

import numpy as np
import pytest
import random_models as make
from scipy import stats

from dialstat import kernels, reference


def cases():
    rng = np.random.default_rng(0)
    X, mixtures = rng.normal(size=(2500, 29)), make.mixtures(rng, 9, 2, 29, full=True)
    diagonal = make.mixtures(rng, 9, 2, 29)
    hidden = {"lengths": [25] * 100, "mixtures": diagonal}
    given = hidden | {"labels": rng.integers(5, size=len(X))}
    chain, joint = make.chain(rng, 5, 9), make.chain(rng, 5, 9, label_chain=True)
    small, large = make.process(rng, 12, 4, 13, n_users=100), make.process(rng, 700, 4, 17)
    batch = replace(small, weight=rng.gamma(small.weight, size=(1000, len(small.weight))))
    beliefs, discount = rng.random((len(X), 9)), {"discount": 0.95}
    draws = discount | {"start": np.ones(12) / 12, "rng": 0}
    return {
        "sample_dirichlet": ((rng.gamma(2, size=(12, 13)), 1000), {"rng": 0}),
        "sample_policy_values": ((small, [0] * 12, 1000), draws),
        "sample_policy_values users": ((small, [0] * 12, 1000), draws | {"reweight_users": True}),
        "evaluate_policy dense": ((small, [0] * 12), discount),
        "evaluate_policy sparse": ((large, [0] * 700), discount),
        "evaluate_policy batched": ((batch, [0] * 12), discount),
        "solve_mdp": ((large,), discount),
        "cross_fit": ((small, rng.integers(5, size=(6, 100))), discount),
        "gmm_log_density full": ((mixtures, X), {}),
        "gmm_log_density diagonal": ((diagonal, X), {}),
        "gmm_statistics full": ((mixtures, X, beliefs), {}),
        "gmm_statistics diagonal": ((diagonal, X, beliefs), {}),
        **dict.fromkeys(["log_likelihood", "forward", "forward_backward"], ((chain, X), given)),
        **dict.fromkeys(["log_messages", "expectations", "viterbi"], ((chain, X), given)),
        **dict.fromkeys(["filter_labels", "smooth_labels", "decode_labels"], ((joint, X), hidden)),
    }


CASES = cases()


@pytest.mark.parametrize("backend", [kernels, reference], ids=["kernel", "reference"])
@pytest.mark.parametrize("case", CASES)
def test_speed(benchmark, case, backend):
    name, (arguments, options) = case.split()[0], CASES[case]
    if backend is kernels:
        ours, expected = (getattr(m, name)(*arguments, **options) for m in (kernels, reference))
        if name.startswith("sample"):
            firsts = (draws.reshape(1000, -1)[:, 0] for draws in (ours, expected))
            assert stats.ks_2samp(*firsts).pvalue > 1e-4
        else:
            make.assert_same(ours, expected)
    benchmark.group = case
    benchmark(getattr(backend, name), *arguments, **options)
