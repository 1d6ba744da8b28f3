"""Hidden Markov models for numbers, counts and categories, plain and conditioned on a label.

`HMM` finds hidden states, and `GMMHMM` is the same under hmmlearn's names for Gaussian columns.
`ConditionedHMM` learns to predict a label at each step.
"""

from dialstat.hmm._conditioned import ConditionedHMM
from dialstat.hmm._convert import from_hmmlearn
from dialstat.hmm._forecast import Forecast
from dialstat.hmm._gmmhmm import GMMHMM
from dialstat.hmm._hmm import HMM
from dialstat.hmm._selection import Selection, select_n_components
from dialstat.hmm._stream import Stream

__all__ = [
    "GMMHMM",
    "HMM",
    "ConditionedHMM",
    "Forecast",
    "Selection",
    "Stream",
    "from_hmmlearn",
    "select_n_components",
]
