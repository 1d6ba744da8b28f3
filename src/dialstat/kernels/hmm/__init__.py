"""Kernels for sequences: emission densities, and the recursions over them."""

from dialstat.kernels.hmm._results import (
    Counts,
    CountSums,
    Expectations,
    Filtered,
    LabelBeliefs,
    Messages,
    Moments,
    NegativeBinomialSums,
    Path,
    Smoothed,
    StudentMoments,
)
from dialstat.kernels.hmm._results import LogitExpectations as LogitExpectations
from dialstat.kernels.hmm.emissions._base import Emissions, Product
from dialstat.kernels.hmm.emissions._categoricals import Categoricals
from dialstat.kernels.hmm.emissions._counts import NegativeBinomials, Poissons
from dialstat.kernels.hmm.emissions._densities import gmm_log_density, gmm_statistics
from dialstat.kernels.hmm.emissions._floors import variance_floors
from dialstat.kernels.hmm.emissions._mixtures import Mixtures, Students
from dialstat.kernels.hmm.inference._calls import (
    decode_labels,
    distributions,
    expectations,
    filter_labels,
    forward,
    forward_backward,
    log_likelihood,
    log_messages,
    sample_paths,
    smooth_labels,
    viterbi,
)
from dialstat.kernels.hmm.inference._chain import Chain
from dialstat.kernels.hmm.inference._filter import Filter

# For dialstat.hmm alone, and so not in __all__.
from dialstat.kernels.hmm.inference._logits import LogitChain as LogitChain

__all__ = [
    "Categoricals",
    "Chain",
    "CountSums",
    "Counts",
    "Emissions",
    "Expectations",
    "Filter",
    "Filtered",
    "LabelBeliefs",
    "Messages",
    "Mixtures",
    "Moments",
    "NegativeBinomialSums",
    "NegativeBinomials",
    "Path",
    "Poissons",
    "Product",
    "Smoothed",
    "StudentMoments",
    "Students",
    "decode_labels",
    "distributions",
    "expectations",
    "filter_labels",
    "forward",
    "forward_backward",
    "gmm_log_density",
    "gmm_statistics",
    "log_likelihood",
    "log_messages",
    "sample_paths",
    "smooth_labels",
    "variance_floors",
    "viterbi",
]
