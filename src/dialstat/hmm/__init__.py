"""Hidden Markov models for numbers, counts and categories, plain and conditioned on a label.

`HMM` finds hidden states, and `GMMHMM` is the same under hmmlearn's names for Gaussian columns.
`ConditionedHMM` learns to predict a label at each step.
"""

from dialstat.hmm.estimators._conditioned import ConditionedHMM
from dialstat.hmm.estimators._gmmhmm import GMMHMM
from dialstat.hmm.estimators._hmm import HMM
from dialstat.hmm.estimators._hmmlearn import from_hmmlearn
from dialstat.hmm.estimators._selection import Selection, select_n_components
from dialstat.hmm.prediction._forecast import Forecast
from dialstat.hmm.prediction._stream import Stream
from dialstat.hmm.summary._errors import Summary

__all__ = [
    "GMMHMM",
    "HMM",
    "ConditionedHMM",
    "Forecast",
    "Selection",
    "Stream",
    "Summary",
    "from_hmmlearn",
    "select_n_components",
]
