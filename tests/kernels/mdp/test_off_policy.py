from itertools import combinations

import numpy as np
import pytest

from dialstat import kernels, reference
from dialstat.kernels import TabularMDP


def random_log(seed, n_dialogues=30):
    rng = np.random.default_rng(seed)
    lengths = rng.integers(1, 8, n_dialogues)
    turn = np.concatenate([np.arange(n) for n in lengths])
    state, n = rng.integers(3, size=len(turn)), len(turn)
    model = TabularMDP.from_steps(
        state, rng.integers(2, size=n), np.where(np.roll(turn, -1), np.roll(state, -1), -1),
        rng.normal(size=n), user=np.repeat(rng.integers(9, size=n_dialogues), lengths),
        n_states=3, n_actions=2,
    )  # fmt: skip
    return model, turn, rng


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("discount", [0, 0.8, 1])
def test_kernels_match_their_twins(seed, discount):
    model, turn, rng = random_log(seed)
    n, policy = len(turn), rng.dirichlet([1, 1], 3)
    values, ratio = rng.normal(size=3), 2 * rng.random(n)
    weight = rng.gamma(2, size=n) if seed % 2 else None
    for name, arguments, options in [
        ("td_errors", (model, values), {}),
        ("returns_to_go", (model.reward, turn), {}),
        ("returns_to_go", (model.reward, turn), {"discount": rng.random(n)}),
        ("expected_visits", (model, policy, [0.2, 0, 0.8]), {"horizon": 9}),
        ("correction_terms", (model, turn, values, ratio, 2 * policy), {"weight": weight}),
    ]:  # fmt: skip
        ours, twin = (
            getattr(backend, name)(*arguments, **{"discount": discount} | options)
            for backend in (kernels, reference)
        )
        np.testing.assert_allclose(ours, twin, rtol=1e-10, atol=1e-11)


@pytest.mark.parametrize("seed", range(4))
def test_history_kernels_match_their_twins(seed):
    model, turn, rng = random_log(seed, 200)
    turn = turn if seed % 2 else np.arange(len(turn))
    counted = rng.integers(2, size=(2, 3, 2))
    levels = kernels.history_counts(model, turn, counted)
    np.testing.assert_array_equal(levels, reference.history_counts(model, turn, counted))
    arguments = model, 1e6 + model.reward, levels, rng.integers(2, size=2)
    np.testing.assert_allclose(
        kernels.level_moments(*arguments), reference.level_moments(*arguments), atol=1e-5
    )


def test_counts_are_exact_at_first_and_never_fall():
    n = 600_000
    zeros = np.zeros(n, dtype=int)
    model = TabularMDP.from_steps(zeros, zeros, zeros, zeros, n_states=1, n_actions=1)
    for levels in kernels.history_counts(model, np.arange(n), [[[1]]]).astype(int):
        assert levels[:33].tolist() == list(range(33))
        assert (levels[64], levels[128], levels[-1]) == (48, 64, 255)
        assert set(np.diff(levels)) == {0, 1}


def test_visits_times_rewards_are_the_value():
    model, _, rng = random_log(0)
    policy, start = rng.dirichlet([1, 1], 3), np.array([0.5, 0.5, 0])
    paid = np.bincount(model.row, model.reward).reshape(3, 2) / model.totals()
    visits = kernels.expected_visits(model, policy, start, discount=0.9, horizon=10_000)
    value = start @ kernels.evaluate_policy(model, policy, discount=0.9)
    assert visits @ (policy * paid).sum(axis=1) == pytest.approx(value, rel=1e-12)


def test_the_terms_are_those_of_the_expanded_product():
    model, turn, rng = random_log(1, 6)
    values, row_ratio = rng.normal(size=3), 2 * rng.random((3, 2))
    ratio, target = (
        row_ratio.ravel()[model.row],
        model.reward + 0.9 * np.append(values, 0)[model.next_state],
    )
    error = target - np.array([target[model.row == row].mean() for row in model.row])
    later = reference.returns_to_go(error, turn, discount=0.9)
    expected = np.zeros(2)
    for i, t in enumerate(turn):
        excess, baseline = ratio[i - t : i + 1] - 1, later[turn == t].sum() / (sum(turn == t) + 20)
        by_order = [sum(map(np.prod, combinations(excess, k))) for k in range(3)]
        expected += 0.9**t * error[i] * np.array([by_order[0] + by_order[1], by_order[2]])
        expected -= 0.9**t * excess[-1] * baseline * np.array([1, excess[:-1].sum()])
    found = kernels.correction_terms(model, turn, values, ratio, row_ratio, discount=0.9)
    assert found.sum(axis=0) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"turn": [0]}, "turn must have shape"),
        ({"values": [0, np.nan, 0]}, "values must be finite"),
        ({"row_ratio": np.ones((2, 3))}, "row_ratio must have shape"),
        ({"ratio": 1e150}, "beyond floating point"),
    ],
)
def test_bad_arguments(change, message):
    model, turn, _ = random_log(0)
    good = {"turn": turn, "values": np.full(3, 1e100), "ratio": 1, "row_ratio": np.ones((3, 2))}
    arguments = good | change
    arguments["ratio"] = np.full(len(turn), arguments["ratio"])
    with pytest.raises(ValueError, match=message):
        kernels.correction_terms(model, **arguments, discount=0.5)
