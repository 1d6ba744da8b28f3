"""Learn a policy from a log, and find out how far to trust it.

Read a table of turns with `Log`, learn with `policy_tree` or `improve`, and ask the resulting
`PolicyModel` for its `gain` or a `rollout`. `compare`, `learning_curve` and `select_features` help
to choose the state's features.
`ab_test` compares the arms of an experiment, and `sample_size` plans one. `recommend` says what
to do with a policy, and `html_report` puts that or a test on one page.
"""

from dialstat.kernels import UnboundedError
from dialstat.mdp.decisions._ab_results import ABTest
from dialstat.mdp.decisions._ab_test import ab_test
from dialstat.mdp.decisions._compare import Comparison, compare
from dialstat.mdp.decisions._curves import LearningCurve, learning_curve
from dialstat.mdp.decisions._diagnosis import Diagnosis
from dialstat.mdp.decisions._rollout import Rollout
from dialstat.mdp.decisions._sample_size import SampleSize, sample_size
from dialstat.mdp.decisions._search import Selection, select_features
from dialstat.mdp.decisions._switcher import ModelSwitcher
from dialstat.mdp.evaluation import TooLittleData
from dialstat.mdp.evaluation._interval import Interval
from dialstat.mdp.learning._counts import from_counts
from dialstat.mdp.learning._tabular import fit, improve
from dialstat.mdp.learning.trees._learner import policy_tree
from dialstat.mdp.log._table import Log
from dialstat.mdp.policy._acting import Served, TreeNode
from dialstat.mdp.policy._model import PolicyModel
from dialstat.mdp.report._page import html_report
from dialstat.mdp.report._recommend import recommend
from dialstat.mdp.report._recommendation import Recommendation

__all__ = [
    "ABTest",
    "Comparison",
    "Diagnosis",
    "Interval",
    "LearningCurve",
    "Log",
    "ModelSwitcher",
    "PolicyModel",
    "Recommendation",
    "Rollout",
    "SampleSize",
    "Selection",
    "Served",
    "TooLittleData",
    "TreeNode",
    "UnboundedError",
    "ab_test",
    "compare",
    "fit",
    "from_counts",
    "html_report",
    "improve",
    "learning_curve",
    "policy_tree",
    "recommend",
    "sample_size",
    "select_features",
]
