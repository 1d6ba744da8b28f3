"""The functions of `dialstat.kernels` in plain NumPy: the same arguments and the same results.

They state the mathematics readably and serve as the oracle of the tests. They are slow, hold
models as dense arrays, check little, and ignore `n_threads`. The product never calls them.
"""

import inspect
import re
from typing import Any

from dialstat import kernels
from dialstat.kernels import variance_floors  # plain NumPy already
from dialstat.reference._cells import PackedTexts
from dialstat.reference._chains import (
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
from dialstat.reference._mixtures import gmm_log_density, gmm_statistics
from dialstat.reference._off_policy import (
    correction_terms,
    expected_visits,
    history_counts,
    level_moments,
    returns_to_go,
    td_errors,
)
from dialstat.reference._policies import (
    cross_fit,
    evaluate_policy,
    sample_dirichlet,
    sample_policy_values,
    solve_mdp,
)
from dialstat.reference._trees import best_subtrees

__all__ = [
    "PackedTexts",
    "best_subtrees",
    "correction_terms",
    "cross_fit",
    "decode_labels",
    "distributions",
    "evaluate_policy",
    "expectations",
    "expected_visits",
    "filter_labels",
    "forward",
    "forward_backward",
    "gmm_log_density",
    "gmm_statistics",
    "history_counts",
    "level_moments",
    "log_likelihood",
    "log_messages",
    "returns_to_go",
    "sample_dirichlet",
    "sample_paths",
    "sample_policy_values",
    "smooth_labels",
    "solve_mdp",
    "td_errors",
    "variance_floors",
    "viterbi",
]


def _document(twin: Any, kernel: Any) -> None:
    """A twin's parameters and results are documented once, in its kernel."""
    documented = inspect.getdoc(kernel) or ""
    sections = re.findall(r"^(?:Parameters|Returns)\n-+\n(?:.+\n?)+", documented, re.MULTILINE)
    summary = inspect.getdoc(twin) or f"`dialstat.kernels.{kernel.__qualname__}` in plain NumPy."
    twin.__doc__ = "\n\n".join([summary, *map(str.rstrip, sections)]) + "\n"
    for name, member in vars(twin).items() if inspect.isclass(twin) else ():
        if not name.startswith("_"):
            _document(member, getattr(kernel, name))


for _name in __all__:
    if globals()[_name] is not getattr(kernels, _name):
        _document(globals()[_name], getattr(kernels, _name))
