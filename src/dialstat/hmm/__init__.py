"""Hidden Markov models with Gaussian-mixture emissions, plain and conditioned on a label."""

from dialstat.hmm._conditioned import ConditionedHMM
from dialstat.hmm._gmmhmm import GMMHMM
from dialstat.hmm._stream import Stream

__all__ = ["GMMHMM", "ConditionedHMM", "Stream"]
