import numpy as np
import pandas as pd
import pytest
from scipy import stats

from dialstat import mdp
from dialstat.mdp.evaluation import _folds, methods

NEW_METHOD = """
import numpy as np
from dialstat.mdp.evaluation import Draws

LEAST_USERS = 1

def sample(evaluator, candidates, draws, by_state):
    return Draws(np.linspace(0, evaluator.data.steps.reward.max(), draws))
"""


def test_a_new_method_is_one_new_file(tmp_path, monkeypatch):
    (tmp_path / "spread.py").write_text(NEW_METHOD)
    monkeypatch.setattr(methods, "__path__", [*methods.__path__, str(tmp_path)])
    monkeypatch.setattr(methods, "_names", methods._names.__wrapped__)
    log = mdp.Log(pd.DataFrame({"dialogue": [1, 2], "action": "go", "reward": [0, 40]}))
    found = mdp.fit(log, [], discount=1).interval(method="spread")
    assert (found.low, found.high, found.method) == (pytest.approx(1), pytest.approx(39), "spread")
    assert mdp.learning_curve(log, {"none": []}, discount=1, method="spread").sizes == [1, 2]


def test_with_plentiful_data_the_action_gap_is_welchs_t():
    rng = np.random.default_rng(0)
    action = rng.integers(3, size=30_000)
    reward = rng.normal(np.take([0.1, 0.2, -1], action), 1 + action)
    frame = pd.DataFrame({"dialogue": range(30_000), "action": action, "reward": reward})
    model = mdp.fit(mdp.Log(frame), [], discount=0)
    expected = stats.ttest_ind(reward[action == 1], reward[action == 0], equal_var=False).statistic
    assert _folds.action_gaps(model._data, model._policy) == pytest.approx([expected], rel=1e-3)
