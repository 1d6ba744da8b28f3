"""Ways to put an interval on a policy's value.

The default runs in four stages: the `_nuisances` are fitted; `_scores` turns them into a score for
each user; `_core.inference` turns those into an interval; and where the design leaves too few
dialogues that followed the policy, `extrapolation` goes beyond them. `methods` has the others.
"""

from dialstat.mdp.evaluation._draws import Draws, hull
from dialstat.mdp.evaluation._evaluator import Candidate, Evaluator, Learned
from dialstat.mdp.evaluation._folds import draw_folds
from dialstat.mdp.evaluation._markov_test import markov_tests
from dialstat.mdp.evaluation._nuisances import Learners
from dialstat.mdp.evaluation._targets import MOST_UNSUPPORTED, NoOverlap, Target, TooLittleData
from dialstat.mdp.evaluation.methods import method_named

__all__ = [
    "MOST_UNSUPPORTED",
    "Candidate",
    "Draws",
    "Evaluator",
    "Learned",
    "Learners",
    "NoOverlap",
    "Target",
    "TooLittleData",
    "draw_folds",
    "hull",
    "markov_tests",
    "method_named",
]
