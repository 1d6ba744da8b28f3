"""Kernels for decision processes: values, optimal policies and draws."""

from dialstat.kernels.mdp._errors import UnboundedError
from dialstat.kernels.mdp._off_policy import (
    correction_terms,
    expected_visits,
    history_counts,
    level_moments,
    returns_to_go,
    td_errors,
)
from dialstat.kernels.mdp._policies import (
    Solution,
    cross_fit,
    evaluate_policy,
    sample_dirichlet,
    sample_policy_values,
    solve_mdp,
)
from dialstat.kernels.mdp._tabular import TabularMDP

__all__ = [
    "Solution",
    "TabularMDP",
    "UnboundedError",
    "correction_terms",
    "cross_fit",
    "evaluate_policy",
    "expected_visits",
    "history_counts",
    "level_moments",
    "returns_to_go",
    "sample_dirichlet",
    "sample_policy_values",
    "solve_mdp",
    "td_errors",
]
