"""Kernels for text, which only dialstat's own packages use: words, terms, history and ridge."""

from dialstat.kernels.text._history import History
from dialstat.kernels.text._packed import PackedTexts
from dialstat.kernels.text._ridge import Ridge
from dialstat.kernels.text._tokens import Tokens, Vocabulary, count_terms

__all__ = ["History", "PackedTexts", "Ridge", "Tokens", "Vocabulary", "count_terms"]
