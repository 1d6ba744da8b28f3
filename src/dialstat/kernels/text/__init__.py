"""Kernels for models of text: words, terms, regressions on them, and their sums over time."""

from dialstat.kernels.text._history import History
from dialstat.kernels.text._ridge import Ridge
from dialstat.kernels.text._sparse import SparseRows
from dialstat.kernels.text._terms import Vocabulary, count_terms
from dialstat.kernels.text._tokens import Tokens

__all__ = ["History", "Ridge", "SparseRows", "Tokens", "Vocabulary", "count_terms"]
