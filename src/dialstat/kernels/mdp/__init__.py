"""Kernels for decision processes: values, optimal policies and draws."""

from dialstat.kernels.mdp._errors import UnboundedError
from dialstat.kernels.mdp.evaluation._values import (
    evaluate_policy,
    sample_dirichlet,
    sample_policy_values,
)
from dialstat.kernels.mdp.model._tabular import TabularMDP
from dialstat.kernels.mdp.planning._optimal import Solution, cross_fit, solve_mdp
from dialstat.kernels.mdp.trajectories._off_policy import (
    correction_terms,
    expected_visits,
    history_counts,
    level_moments,
    returns_to_go,
    td_errors,
)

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
