"""Kernels for sequences: emission densities, and the recursions over them."""

from dialstat.kernels.hmm._categoricals import Categoricals
from dialstat.kernels.hmm._chains import (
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
from dialstat.kernels.hmm._densities import gmm_log_density, gmm_statistics, variance_floors
from dialstat.kernels.hmm._emissions import Emissions
from dialstat.kernels.hmm._filter import Filter
from dialstat.kernels.hmm._layout import Chain
from dialstat.kernels.hmm._mixtures import Mixtures
from dialstat.kernels.hmm._negative_binomials import NegativeBinomials
from dialstat.kernels.hmm._poissons import Poissons
from dialstat.kernels.hmm._product import Product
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
from dialstat.kernels.hmm._students import Students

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
