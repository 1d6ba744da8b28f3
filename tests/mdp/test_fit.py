import io

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats

from dialstat import datasets, kernels, mdp, reference


@pytest.fixture(scope="module")
def frame():
    log = datasets.random_process("small effects", 5, rng=0).simulate(60, rng=0)
    return log.assign(turn=log.groupby("dialogue").cumcount())


def table(text):
    return pd.read_csv(io.StringIO(text.replace(" ", "\n")), keep_default_na=False, na_values=[""])


def test_values_by_hand():
    log = table("dialogue,s,action,reward 1,x,go,1 1,y,go,10 2,x,go,3 2,y,wait,4 3,y,go,2")
    model = mdp.fit(mdp.Log(log), ["s"], discount=0.5)
    assert model.policy.to_dict("list") == {
        "s": ["x", "y"], "action": ["go", "go"], "value": [5, 6], "visits": [2, 3],
    }  # fmt: skip
    assert model.in_sample_ecr == pytest.approx((5 + 5 + 6) / 3)
    assert "discount=0.5" in repr(model)
    assert "5.3" not in repr(model)


def test_prior_actions_and_cut_off_dialogues():
    log = table(
        "dialogue,s,action,reward,done 1,x,,,no 1,y,go,1,no 1,z,go,10,Yes 2,x,,,0 2,y,go,3,0"
    )
    model = mdp.fit(mdp.Log(log, prior_action=True, ended="done"), ["s"], discount=1)
    assert model.policy.value.tolist() == [12, 10]
    assert mdp.fit(mdp.Log(log, prior_action=True), ["s"], discount=1).in_sample_ecr == 7
    log = table("dialogue,s,action,reward,done 1,x,go,1,1 1,y,go,10,1 2,x,go,3,0 2,y,,,0")
    assert mdp.fit(mdp.Log(log, ended="done"), ["s"], discount=1).in_sample_ecr == 12


@pytest.mark.parametrize(
    "spell", [int, str, lambda t: str(pd.Timestamp(2027, 1, 1) + pd.Timedelta(hours=t))]
)
def test_the_order_of_rows_does_not_matter(frame, spell):
    shuffled = frame.assign(turn=frame.turn.map(spell)).sample(frac=1, random_state=0)
    expected = mdp.fit(mdp.Log(frame), ["state"], discount=0.9)
    for log in [mdp.Log(shuffled, order="turn"), mdp.Log(frame.sort_values(["turn", "reward"]))]:
        model = mdp.fit(log, ["state"], discount=0.9)
        pd.testing.assert_frame_equal(model.policy, expected.policy, check_exact=True)
        assert (model.interval(rng=1).samples == expected.interval(rng=1).samples).all()


def test_none_and_missing_are_values_of_their_own():
    log = table("dialogue,s,action,reward 1,None,a,1 2,NA,b,2 3,,c,3")
    model = mdp.fit(mdp.Log(log), "s", discount=1)
    assert [model.act({"s": s}) for s in ["None", "NA", None, np.nan, pd.NA]] == list("abccc")
    assert model.policy.visits.sum() == 3


def test_an_untried_action_is_never_chosen_and_an_unseen_state_is_named():
    model = mdp.fit(mdp.Log(table("dialogue,s,action,reward 1,x,b,-9 2,y,a,5")), ["s"], discount=1)
    assert model.act({"s": "x"}) == "b"
    assert model.act({"s": "new"}, fallback="a") == "a"
    with pytest.raises(ValueError, match="'s': 'new'"):
        model.act({"s": "new"})
    with pytest.raises(ValueError, match=r"no value for the features \['s'\]"):
        model.act({"t": "x"})


@pytest.mark.parametrize("reward", [0, 3])
def test_equal_rewards(frame, reward):
    model = mdp.fit(
        mdp.Log(frame.assign(reward=reward, dialogue=frame.index)), ["state"], discount=0.9
    )
    assert set(model.policy.action) == {"a"}
    for method in ["robust", "crossfit", "dirichlet"]:
        interval = model.interval(method=method, rng=0)
        assert (interval.low, interval.high) == pytest.approx((reward, reward))


def test_continuous_columns_are_binned_on_request(frame):
    log = mdp.Log(frame.assign(wait=frame.state + np.linspace(0, 0.5, len(frame))))
    with pytest.raises(ValueError, match=r"'wait' is continuous.*bins="):
        mdp.fit(log, ["wait"], discount=0.9)
    visits = mdp.fit(log, ["wait"], discount=0.9, bins=4).policy.visits
    assert len(visits) == 4
    assert np.ptp(visits) <= 1
    model = mdp.fit(log, ["wait"], discount=0.9, bins={"wait": [0.9, 1.9, 2.9, 3.9]})
    expected = mdp.fit(log, ["state"], discount=0.9)
    assert model.in_sample_ecr == expected.in_sample_ecr
    assert [model.act({"wait": x}) for x in (-7, 1.3, 99)] == [expected.act(s) for s in (0, 1, 4)]


def test_huge_whole_states_with_a_gap_stay_apart():
    s = pd.array([2**60, 2**60 + 1, None] * 6, dtype="Int64")
    frame = pd.DataFrame({"s": s, "action": list("abc") * 6, "reward": range(18)})
    model = mdp.fit(mdp.Log(frame, dialogue=None), ["s"], discount=1)
    assert model.policy.s.tolist() == [2**60, 2**60 + 1, pd.NA]
    assert model.interval(policy=model.policy, rng=0).low == model.interval(rng=0).low


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (np.linspace(0, 1, 200).astype(object), "is continuous"),
        (np.linspace(0, 1, 200).astype(str), "is continuous"),
        ([f"she said thing {i}" for i in range(200)], "cannot be a state"),
        (["1", "2", "3", "#DIV/0!"] * 50, "#DIV/0!"),
    ],
)
def test_a_feature_is_judged_by_its_values_not_its_dtype(values, message):
    log = mdp.Log(pd.DataFrame({"s": values, "action": "go", "reward": 1}), dialogue=None)
    with pytest.raises(ValueError, match=message):
        mdp.fit(log, ["s"], discount=1)


def test_loops_at_discount_1():
    log = table("dialogue,s,action,reward 1,x,stay,0 1,x,leave,-5")
    assert mdp.fit(mdp.Log(log), ["s"], discount=1).in_sample_ecr == 0
    with pytest.raises(mdp.UnboundedError, match=r"loop through states \[\{'s': 'x'\}\]"):
        mdp.fit(mdp.Log(log.assign(reward=[1, 5])), ["s"], discount=1)


def test_the_value_is_converged_not_just_the_policy():
    model = mdp.from_counts(np.ones((2, 2, 2)), start=0, rewards=[[1, 0], [1, 0]], discount=0.999)
    assert model.in_sample_ecr == pytest.approx(1000, rel=1e-12)


@pytest.mark.parametrize("counts", [[3, 2, 5], [300, 200, 500]])
def test_the_papers_counts_give_beta_quantiles(counts):
    matrix = [[[0, *counts], *[[0] * 4] * 3]]
    model = mdp.from_counts(matrix, start=0, arrival_rewards=[0, 1, 0, 0], discount=0.9)
    interval = model.interval(method="dirichlet", draws=200_000, rng=0)
    assert interval.estimate == pytest.approx(0.3)
    beta = stats.beta(counts[0], sum(counts[1:]))
    assert beta.cdf([interval.low, interval.high]) == pytest.approx([0.025, 0.975], abs=0.0012)
    assert (interval.low, interval.high) == pytest.approx(
        np.quantile(interval.samples, [0.025, 0.975])
    )


def test_sparse_counts_stay_sparse_and_duplicates_add_up():
    n, rng = 100_000, np.random.default_rng(0)
    rows, columns = np.repeat(np.arange(n), 4), rng.integers(n, size=4 * n)
    counts = sparse.coo_array((np.ones(4 * n), (rows, columns)), shape=(n, n))
    model = mdp.from_counts([counts], start=np.ones(n), arrival_rewards=np.ones(n), discount=0.5)
    assert model.in_sample_ecr == pytest.approx(2, rel=1e-10)
    assert model.interval(method="dirichlet", draws=40, rng=0).low == pytest.approx(2, rel=1e-7)
    twice = sparse.coo_array(([1, 1, 2], ([0, 0, 0], [1, 1, 2])), shape=(3, 3))
    assert (
        mdp.from_counts([twice], start=0, arrival_rewards=[0, 1, 0], discount=1).in_sample_ecr
        == 0.5
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rewards": [1, 2]}, "ambiguous"),
        ({}, "exactly one of"),
        ({"rewards": np.ones((2, 3))}, r"rewards must have shape \(2, 1\)"),
        ({"arrival_rewards": [1, np.nan]}, "arrival_rewards must be finite"),
        ({"arrival_rewards": [1, 2], "start": [0, 0]}, "start is all zero"),
        (
            {"arrival_rewards": [1, 2], "counts": [[[1, -1], [0, 0]]]},
            "counts must be finite and not negative",
        ),
    ],
)
def test_bad_counts(options, message):
    with pytest.raises(ValueError, match=message):
        mdp.from_counts(**{"counts": np.ones((1, 2, 2)), "start": 0, "discount": 0.9} | options)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({}, {"reward": "Reward "}, "did you mean 'reward'"),
        ({"reward": "lots"}, {}, "reward: .* row 0, which holds 'lots'"),
        ({"reward": np.inf}, {}, "needs a finite number"),
        ({"action": None}, {}, "action: .* has no value in row 0"),
        ({"dialogue": np.nan}, {}, "dialogue: .* has no value"),
        ({"turn": "01/02/2027"}, {"order": "turn"}, "year first"),
        ({"ended": "maybe"}, {"ended": "ended"}, "neither true nor false"),
        ({}, {"user": "turn"}, "dialogue of row 0 has several values"),
    ],
)
def test_bad_logs(frame, change, options, message):
    with pytest.raises(ValueError, match=message):
        mdp.Log(frame.assign(**change), **options)


def test_the_action_is_no_feature(frame):
    with pytest.raises(ValueError, match="not known until"):
        mdp.fit(mdp.Log(frame), ["action"], discount=0.9)


def test_deep_thought(data):
    frame = datasets.read_deep_thought(data / "deep_thought/level_difficulty.csv")
    log = mdp.Log(frame, dialogue="student", action="priorTutorAction", prior_action=True)
    model = mdp.fit(log, ["Level", "probDiff"], discount=0.9)
    assert model.in_sample_ecr == pytest.approx(36.7173157781, abs=1e-9)
    assert mdp.fit(log, ["Level"], discount=0.9).in_sample_ecr == pytest.approx(
        24.8790389913, abs=1e-9
    )
    assert [model.act((1, 0)), model.act((2, 1))] == ["WE", "PS"]
    for method in ["crossfit", "dirichlet"]:
        interval = model.interval(method=method, rng=0)
        assert 20 < interval.low < interval.estimate < interval.high < 50


def test_icu_sepsis(data):
    file = np.load(data / "icu_sepsis/dynamics.npz")
    steps, rewards = file["tx_mat"].transpose(1, 0, 2), file["r_mat"].transpose(1, 0, 2)
    model = mdp.from_counts(steps, start=file["d_0"], rewards=rewards, discount=1)
    assert model.in_sample_ecr == pytest.approx(0.8751417, abs=1e-7)
    # The last state only loops, so a simulated stay ends there.
    states = pd.DataFrame({"state": range(715)})
    process = datasets.Process(
        states, tuple(range(25)), steps[:, :715], file["d_0"][:715], rewards[:, :715]
    )
    expert = (
        file["expert_policy"][:715]
        + (file["expert_policy"][:715].sum(axis=1, keepdims=True) == 0) / 25
    )
    assert process.value(discount=1) == pytest.approx(0.7800709, abs=1e-7)
    assert process.value(expert, discount=1) == pytest.approx(0.7818449, abs=1e-7)
    learned = mdp.fit(mdp.Log(process.simulate(5000, rng=0)), ["state"], discount=1)
    interval = learned.interval(rng=0)
    assert interval.low < process.value(learned, discount=1) < interval.high < interval.low + 0.5
    assert max(interval.estimate, interval.markov.high) < learned.in_sample_ecr


@pytest.mark.parametrize("discount", [0.9, 1])
def test_continuous_rewards_give_the_solution_of_the_steps_themselves(discount):
    rng = np.random.default_rng(0)
    state, action = rng.integers(5, size=(2, 3000))
    frame = pd.DataFrame({"s": state, "action": action, "reward": rng.normal(size=3000)})
    model = mdp.fit(mdp.Log(frame.assign(dialogue=np.arange(3000) // 6)), "s", discount=discount)
    onward = np.where(np.arange(3000) % 6 == 5, -1, np.roll(state, -1))
    steps = kernels.TabularMDP.from_steps(
        state, action, onward, frame.reward, n_states=5, n_actions=5
    )
    truth = reference.solve_mdp(steps, discount=discount)
    assert model.policy.action.tolist() == truth.policy.tolist()
    np.testing.assert_allclose(model.policy.value, truth.values, rtol=1e-10)


@pytest.mark.parametrize("dtype", ["int64", "Int64", "str", "string", "category", object])
@pytest.mark.parametrize("run", [1, 2, 6])
def test_dialogues_may_be_interleaved_in_runs_of_any_length(dtype, run):
    rng = np.random.default_rng(run)
    s, action, reward = rng.integers(3, size=(3, 240))
    frame = pd.DataFrame({"s": s, "action": action, "reward": reward, "turn": np.arange(240) % 6})
    frame["dialogue"] = np.repeat(rng.permutation(40) * 1000, 6)
    mixed = frame.iloc[np.argsort(frame.turn // run, kind="stable")].astype({"dialogue": dtype})
    truth = mdp.fit(mdp.Log(frame.sort_values(["dialogue", "turn"])), "s", discount=1).policy
    for log in mdp.Log(mixed), mdp.Log(mixed[::-1], order="turn"):
        pd.testing.assert_frame_equal(mdp.fit(log, "s", discount=1).policy, truth)
    mixed["dialogue"] = mixed.dialogue.mask(mixed.index.isin([8, 9]))
    with pytest.raises(ValueError, match="'dialogue' has no value in row 8"):
        mdp.Log(mixed)
