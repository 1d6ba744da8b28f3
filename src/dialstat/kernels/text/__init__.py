"""Kernels for models of text: words, terms, regressions, their sums over time, and a network."""

from dialstat.kernels.text._history import History
from dialstat.kernels.text._network import Network
from dialstat.kernels.text._packed import PackedTexts
from dialstat.kernels.text._ridge import Ridge
from dialstat.kernels.text._sparse import SparseRows, linear_scores
from dialstat.kernels.text._terms import Vocabulary, count_terms
from dialstat.kernels.text._tokens import Tokens

__all__ = [
    "History",
    "Network",
    "PackedTexts",
    "Ridge",
    "SparseRows",
    "Tokens",
    "Vocabulary",
    "count_terms",
    "linear_scores",
]
