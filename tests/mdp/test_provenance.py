"""A policy that has seen the log must not be judged as if it had not."""

import pickle

import numpy as np
import pandas as pd
import pytest

from dialstat import datasets, mdp


@pytest.fixture(scope="module")
def frame():
    return datasets.random_process("no effect", 30, rng=0).simulate(400, rng=0)


def fit(frame, **options):
    return mdp.fit(mdp.Log(frame, **options), ["state"], discount=0.95)


def test_an_edited_copy_is_judged_as_learned(frame):
    model = fit(frame)
    table = model.policy
    rare = table.visits.idxmin()
    table.loc[rare, "action"] = "a" if table.action[rare] != "a" else "b"
    own, edited = (model.gain(policy=p, method="crossfit", rng=0) for p in (None, table))
    assert model.gain(policy=table, method="dirichlet", rng=0).low > 0
    assert edited.undecided
    assert edited.estimate == pytest.approx(own.estimate, abs=own.width / 10)


def test_a_model_of_part_of_the_log_is_refused(frame):
    whole, part = (
        fit(frame),
        fit(frame[frame.dialogue < 200].assign(dialogue=lambda f: -f.dialogue)),
    )
    for judge, policy in [(whole, part), (part, whole), (whole, pickle.loads(pickle.dumps(part)))]:
        with pytest.raises(ValueError, match=r"learned from about (1[6-9]\d|20\d) of this log"):
            judge.gain(policy=policy)
    assert fit(frame[frame.dialogue >= 200]).gain(policy=part, rng=0).undecided


def test_short_dialogues_are_known_by_their_ids():
    def one_step(seed):
        rng = np.random.default_rng(seed)
        return pd.DataFrame(rng.integers(2, size=(400, 3)), columns=["state", "action", "reward"])

    whole = fit(one_step(0), dialogue=None)
    with pytest.raises(ValueError, match="learned from about 200"):
        whole.gain(policy=fit(one_step(0).sample(200, random_state=0), dialogue=None))
    assert whole.gain(policy=fit(one_step(1), dialogue=None), rng=0).width > 0


def test_a_searchs_model_is_judged_by_the_users_that_it_did_not_see(frame):
    noise = {f"n{i}": np.random.default_rng(i).integers(2, size=len(frame)) for i in range(8)}
    log = mdp.Log(frame.assign(**noise))
    found = mdp.select_features(
        log, list(noise), discount=0.95, confidence=0, max_features=2, learner="fit", rng=0
    )
    naive = mdp.fit(log, found.features, discount=0.95).interval(draws=4000, rng=0)
    for model in (found.model, pickle.loads(pickle.dumps(found.model))):
        own = model.interval(draws=4000, rng=0)
        assert own.estimate == pytest.approx(found.interval.estimate, abs=own.width / 5)
        assert own.markov.width > 1.2 * naive.markov.width


@pytest.mark.parametrize("name", ["user", "user_id", "User ID"])
def test_a_users_column_is_found(name):
    frame = datasets.tutoring().simulate(20, dialogues_per_user=3, rng=0)
    assert mdp.Log(frame.rename(columns={"user": name})).n_users == 20
    assert mdp.Log(frame.assign(user="anonymous")).n_users == 60
    assert mdp.Log(frame.assign(user=frame.certainty)).n_users == 60
    assert mdp.Log(frame, user="dialogue").n_users == 60


def test_a_mapping_of_numbers_is_read_one_way_or_refused():
    frame = pd.DataFrame({"state": [0, 1] * 100, "action": [0, 0, 1, 1] * 50})
    model = fit(frame.assign(reward=frame.action), dialogue=None)
    assert model.interval(policy={0: 0.4, 1: 0.6}, rng=0).estimate == pytest.approx(0.6, abs=0.01)
    assert model.interval(policy={0: 0, 1: 1}, rng=0).estimate == pytest.approx(0.5, abs=0.03)
    with pytest.raises(ValueError, match="states to actions or actions to probabilities"):
        model.interval(policy={0: 0.0, 1: 1.0})


def test_a_pickled_policy_carries_no_other_columns(frame):
    model = fit(
        frame.assign(email="ann@example.org", dialogue="call-" + frame.dialogue.astype(str))
    )
    pickled = pickle.dumps(model)
    assert b"example.org" not in pickled
    assert b"call-" not in pickled
    assert pickle.loads(pickled).interval(rng=0).low == model.interval(rng=0).low


def test_later_edits_of_the_frame_change_nothing(frame):
    own = frame.copy()
    log = mdp.Log(own)
    own.loc[:, "state"] = 0
    pd.testing.assert_frame_equal(mdp.fit(log, ["state"], discount=0.95).policy, fit(frame).policy)
