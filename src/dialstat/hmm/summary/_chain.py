"""The parameters of each kind of chain, and the log-likelihood's gradient by them."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from dialstat._core.arrays import Floats
from dialstat.hmm._parameters import (
    BOUNDARY,
    FEWEST,
    UNIDENTIFIED,
    Parameter,
    distribution,
    per_chance,
)
from dialstat.hmm.chains._logits import baselines, sources
from dialstat.hmm.chains._stationary import start_gradient
from dialstat.hmm.data._covariates import Covariates
from dialstat.kernels import Chain, Expectations
from dialstat.kernels.hmm import LogitExpectations

WIDEST = 3.0  # standard error of a log odds ratio, for a change of one standard unit


def table_parameters(
    chain: Chain, counts: Expectations, labels: Sequence[Any] | None = None
) -> Iterator[Parameter]:
    """With `labels`, of each label's start and transitions."""
    states, n = range(chain.n_states), chain.n_states
    terms = [""] if labels is None else [f"label={label}" for label in labels]
    for y, term in enumerate(terms):
        named = [("start", str(j), term) for j in states]
        yield from distribution(named, "s", "startprob_", y * n, chain.start[y], counts.starts[y])
    for y, term in enumerate(terms):
        for i in states:
            named = [("transition", f"{i} → {j}", term) for j in states]
            chances, seen = chain.transitions[y, i], counts.transitions[y, i]
            yield from distribution(named, "t", "transmat_", (y * n + i) * n, chances, seen)


def label_parameters(chain: Chain, counts: Expectations, labels: Any) -> Iterator[Parameter]:
    assert chain.label_start is not None
    assert chain.label_transitions is not None
    named = [("label start", "", str(label)) for label in labels]
    starts = counts.starts.sum(axis=1)
    yield from distribution(named, "", "label_startprob_", 0, chain.label_start, starts)
    for y, label in enumerate(labels):
        named = [("label transition", "", f"{label} → {other}") for other in labels]
        chances, seen = chain.label_transitions[y], counts.label_transitions[y]
        yield from distribution(named, "", "label_transmat_", y * len(labels), chances, seen)


def table_gradient(chain: Chain, counts: Expectations, stationary: bool) -> dict[str, Floats]:
    found = {
        "startprob_": per_chance(counts.starts, chain.start),
        "transmat_": per_chance(counts.transitions, chain.transitions),
    }
    if stationary:
        found["transmat_"] += start_gradient(chain, counts.starts[0])
    if chain.label_start is not None and chain.label_transitions is not None:
        found["label_startprob_"] = per_chance(counts.starts.sum(axis=1), chain.label_start)
        found["label_transmat_"] = per_chance(counts.label_transitions, chain.label_transitions)
    return found


def logit_parameters(
    chain: Chain, counts: Expectations, covariates: Covariates
) -> Iterator[Parameter]:
    """The log odds of each move against its baseline."""
    n, terms = chain.n_states, ["intercept", *covariates.terms]
    allowed, seen = sources(chain) > 0, np.vstack([counts.transitions[0], counts.starts])
    changes = covariates.in_user_units(np.eye(len(terms)))
    for i in [n, *range(n)]:
        baseline = baselines(allowed)[i]
        # Against a baseline that never occurs, all odds are infinite. Only their ratios are free.
        held = baseline if seen[i, baseline] >= FEWEST else seen[i].argmax()
        for j in np.flatnonzero(allowed[i] & (np.arange(n) != baseline)).tolist():
            first = (i % n * n + j) * len(terms)
            note = BOUNDARY if seen[i, j] < FEWEST or j == held else ""
            note = UNIDENTIFIED if seen[i].sum() < FEWEST else note
            for d, term in enumerate(terms):
                if i == n and d and not covariates.moves_start[d - 1]:
                    continue
                yield Parameter(
                    ("start", str(j), term) if i == n else ("transition", f"{i} → {j}", term),
                    *(("s", "start_coef_") if i == n else ("t", "transition_coef_")),
                    cell=first + d,
                    change={first: changes[d, 0], first + d: changes[d, d]},
                    note=note,
                    widest=0 if held != baseline else WIDEST * changes[d, d] if d else np.inf,
                )


def logit_gradient(counts: Expectations, covariates: Covariates) -> dict[str, Floats]:
    assert isinstance(counts, LogitExpectations)
    gradient = counts.gradient @ covariates.units.T
    return {"transition_coef_": gradient[:-1], "start_coef_": gradient[-1]}
