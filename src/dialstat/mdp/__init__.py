"""Learn a policy from a log, and find out how far to trust it.

Read a table of turns with `Log`, learn with `improve`, and ask the resulting `PolicyModel` for its
`gain`. `compare`, `learning_curve` and `select_features` help to choose the state's features.
"""

from dialstat.kernels import UnboundedError
from dialstat.mdp._compare import Comparison, compare
from dialstat.mdp._counts import from_counts
from dialstat.mdp._curves import LearningCurve, learning_curve
from dialstat.mdp._diagnosis import Diagnosis
from dialstat.mdp._interval import Interval
from dialstat.mdp._learning import fit, improve
from dialstat.mdp._log import Log
from dialstat.mdp._model import PolicyModel
from dialstat.mdp._search import Selection, select_features
from dialstat.mdp._switcher import ModelSwitcher
from dialstat.mdp.evaluation import TooLittleData

__all__ = [
    "Comparison",
    "Diagnosis",
    "Interval",
    "LearningCurve",
    "Log",
    "ModelSwitcher",
    "PolicyModel",
    "Selection",
    "TooLittleData",
    "UnboundedError",
    "compare",
    "fit",
    "from_counts",
    "improve",
    "learning_curve",
    "select_features",
]
