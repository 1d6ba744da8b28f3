"""Seeded property tests: odd layouts give the same result, and odd values never get through."""

import dataclasses
import pickle

import numpy as np
import pytest
import random_models as make
from scipy import sparse

from dialstat import kernels, reference
from dialstat.kernels import Chain, Mixtures, TabularMDP


def arguments(rng):
    """Arrays that every float and integer type holds exactly, where their values allow."""
    n_labels, k, d, t, s, a = rng.integers(1, [4, 11, 10, 40, 9, 4])

    def chances(*shape):
        return rng.multinomial(8, np.ones(shape[-1]) / shape[-1], shape[:-1]) / 8

    return {
        "start": chances(n_labels, k),
        "steps": chances(n_labels, k, k),
        "label_start": chances(n_labels),
        "label_steps": chances(n_labels, n_labels),
        "weights": chances(k, 2),
        "means": rng.integers(9, size=(k, 2, d)) * 1.0,
        "covariances": rng.integers(1, 4, (k, 2, d)) * 1.0
        if t % 2
        else np.tile(np.eye(d) + 1, (k, 2, 1, 1)),
        "X": rng.integers(9, size=(t + 1, d)) * 1.0,
        "lengths": np.array([1, t]),
        "labels": rng.integers(n_labels, size=t + 1),
        "beliefs": chances(t + 1, k),
        "counts": rng.integers(1, 5, (a, s, s)) * 1.0,
        "rewards": rng.integers(9, size=(s, a)) * 1.0,
        "policy": rng.integers(a, size=s),
        "users": rng.integers(3, size=a * s * s),
        "folds": rng.integers(2, size=(2, 3)),
        "turns": np.arange(a * s * s) % 3,
        "ratios": rng.integers(3, size=a * s * s) / 2,
        "row_ratios": rng.integers(3, size=(s, a)) / 2,
        "flags": rng.integers(2, size=(2, s, a)),
        "groups": rng.integers(2, size=a),
        "values": rng.integers(1, 9, size=s) * 1.0,
    }


def call(name, a):
    function = getattr(kernels, name)
    if name == "distributions":
        return function(a["counts"])
    if name == "variance_floors":
        return function(a["X"], 0.5)
    if name == "sample_dirichlet":
        return function(a["counts"], 9, rng=0)
    if name == "best_subtrees":
        return function([a["labels"]], a["X"], [[0, 0, 1]])
    if name == "returns_to_go":
        return function(a["ratios"], a["turns"], discount=0.9)
    after_model = {
        "solve_mdp": [],
        "evaluate_policy": [a["policy"]],
        "cross_fit": [a["folds"]],
        "sample_policy_values": [a["policy"], 9],
        "expected_visits": [a["policy"], a["values"]],
        "correction_terms": [a["turns"], a["values"], a["ratios"], a["row_ratios"]],
        "td_errors": [a["values"]],
        "history_counts": [a["turns"], a["flags"]],
        "level_moments": [a["ratios"], a["turns"], a["groups"]],
    }
    if name in after_model:
        m = TabularMDP.from_matrices(a["counts"], a["rewards"])
        model = TabularMDP.from_steps(
            m.state, m.action, m.next_state, m.reward, weight=m.weight, user=a["users"],
            n_states=m.n_states, n_actions=m.n_actions,
        )  # fmt: skip
        options = {
            "sample_policy_values": {"rng": 0, "reweight_users": True},
            "expected_visits": {"horizon": 5},
        }
        discount = {} if name in ("history_counts", "level_moments") else {"discount": 0.9}
        return function(model, *after_model[name], **discount, **options.get(name, {}))
    mixtures = Mixtures(a["weights"], a["means"], a["covariances"])
    if name.startswith("gmm"):
        return function(mixtures, a["X"], *[a["beliefs"]] * (name == "gmm_statistics"))
    options = {"lengths": a["lengths"], "mixtures": mixtures}
    if name == "sample_paths":
        return function(
            Chain(*[np.atleast_1d(a[x])[:1] for x in ("start", "steps")]),
            a["X"],
            3,
            rng=0,
            **options,
        )
    if name.endswith("_labels"):
        return function(
            Chain(a["start"], a["steps"], a["label_start"], a["label_steps"]), a["X"], **options
        )
    return function(Chain(a["start"], a["steps"]), a["X"], labels=a["labels"], **options)


def disguised(array, rng):
    unaligned = np.frombuffer(b"x" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)
    forms = [
        array.astype("f4"),
        array.astype(">f8"),
        array.view(array.dtype.newbyteorder("<")),  # as HDF5 readers give it
        array.tolist(),
        np.asfortranarray(array),
        np.repeat(array[..., ::-1], 3, axis=-1)[..., ::-3],
        unaligned,  # read-only too
        array.astype("u1") if (array % 1 == 0).all() else array.astype("f2"),
    ]
    return forms[rng.integers(len(forms))]


def spoiled(array, rng):
    if rng.random() < 0.3:
        return [array[:0], array[..., :-1], array[None], array.ravel()[0], "text", None][
            rng.integers(6)
        ]
    array = array.astype(float)
    odd = [
        np.nan,
        np.inf,
        -np.inf,
        -1,
        0,
        0.5,
        1e-320,
        1e-300,
        1e149,
        1e308,
        2**31,
        2**32,
        -(2**63),
    ]
    array.flat[rng.integers(array.size, size=rng.integers(1, 3))] = rng.choice(odd)
    return array


def numbers_in(result):
    if dataclasses.is_dataclass(result):
        parts = [field.name for field in dataclasses.fields(result) if field.compare]
        return np.concatenate([numbers_in(getattr(result, part)) for part in parts])
    if isinstance(result, tuple):
        return np.concatenate([numbers_in(part) for part in result])
    return result.ravel()


@pytest.mark.usefixtures("isa")
@pytest.mark.parametrize("name", sorted({*reference.__all__} - {*kernels.text.__all__}))
def test_any_layout_or_dtype(name):
    for seed in range(12):
        rng = np.random.default_rng(seed)
        plain = arguments(rng)
        odd = {key: disguised(array, rng) for key, array in plain.items()}
        np.testing.assert_array_equal(numbers_in(call(name, odd)), numbers_in(call(name, plain)))


@pytest.mark.usefixtures("isa")
@pytest.mark.parametrize("name", sorted({*reference.__all__} - {*kernels.text.__all__}))
def test_odd_values_give_an_error_or_a_result_with_no_nan(name):
    refused = 0
    for seed in range(200):
        rng = np.random.default_rng(seed)
        given = arguments(rng)
        for key in rng.choice(list(given), 2, replace=False):
            given[key] = spoiled(given[key], rng)
        try:
            assert not np.isnan(numbers_in(call(name, given))).any(), seed
        except ValueError:
            refused += 1
    assert 0 < refused < 200


def one_state(**changes):
    steps = {"state": [0], "action": [0], "next_state": [-1], "reward": [1]}
    return TabularMDP.from_steps(**steps | {"n_states": 1, "n_actions": 2} | changes)


def out_of_range_matrix():
    matrix = sparse.csr_array(np.eye(2))
    matrix.indices[1] = 7
    return matrix


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda: kernels.sample_dirichlet([1, -1], 5),
            r"alpha must be finite and not negative.*\[1\]",
        ),
        (lambda: kernels.sample_dirichlet([[1, 1], [0, 0]], 5), "row 1 has none"),
        (lambda: kernels.sample_dirichlet([1, 1], 5, rng="x"), "rng must be a seed"),
        (lambda: kernels.sample_dirichlet(np.ones(1000), 10**9), "the limit is"),
        (
            lambda: kernels.solve_mdp(one_state(), discount=1.1),
            "discount must be a number from 0 to 1",
        ),
        (
            lambda: kernels.evaluate_policy(one_state(), [1], discount=1),
            r"actions \[0\] that state 0",
        ),
        (
            lambda: kernels.sample_policy_values(
                one_state(), [0], 9, discount=1, reweight_users=True
            ),
            "no users",
        ),
        (lambda: one_state(next_state=[1]), "next_state must lie from -1 to 0"),
        (lambda: one_state(n_states=10**9), "over the limit"),
        (lambda: TabularMDP.from_matrices([out_of_range_matrix()], None), "bad indices"),
        (
            lambda: TabularMDP.from_matrices(np.broadcast_to(1, (9, 10**5, 10**5)), None),
            "the limit is",
        ),
        (lambda: Chain([1, 0], [[1, 0], [0.5, 0.4]]), r"transitions must sum to 1, but row \[1\]"),
        (
            lambda: Mixtures([[1]], [[[0, 0]]], [[[[1, 2], [2, 1]]]]),
            r"covariances\[0, 0\] must be symmetric and pos",
        ),
        (lambda: Mixtures([[1]], [[[0]]], [[[0]]]), r"covariances\[0, 0\] must be positive"),
        (lambda: kernels.forward(Chain([1], [[1]]), [[np.nan]]), "X holds nan in row 0"),
        (lambda: kernels.forward(Chain([[1]] * 2, [[[1]]] * 2), [[0]]), "needs label_start"),
        (
            lambda: kernels.forward(Chain([1], [[1]]), [[0]], labels=[1]),
            "labels must lie from 0 to 0",
        ),
    ],
)
def test_errors_name_the_argument_and_the_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_indices_changed_after_the_checks_are_still_refused():
    model = one_state()
    model.next_state[0] = 10**6
    with pytest.raises(ValueError, match="out of range"):
        kernels.solve_mdp(model, discount=1)


def test_mixtures_pickle():
    mixtures = make.mixtures(np.random.default_rng(0), 2, 2, 2)
    copied = pickle.loads(pickle.dumps(mixtures))
    assert (
        kernels.gmm_log_density(copied, [[0, 1]]) == kernels.gmm_log_density(mixtures, [[0, 1]])
    ).all()
