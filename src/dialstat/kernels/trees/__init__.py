"""The exact search for decision trees of two levels."""

from dialstat.kernels.trees._search import Subtrees, best_subtrees

__all__ = ["Subtrees", "best_subtrees"]
