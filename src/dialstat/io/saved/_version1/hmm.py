"""Version 1 held an HMM's settings and fitted attributes side by side, under their own names."""

from typing import Any

import numpy as np

_FITTED = (
    *("needs_lengths", "history", "n_iter", "converged"),
    *("startprob", "transmat", "weights", "means", "covars"),
    *("classes", "class_prior", "label_startprob", "label_transmat", "covariance_type"),
    *("shared_transmat", "pooled_covars"),
)
_SETTINGS = (
    *("n_components", "n_mix", "covariance_type", "min_covar", "n_iter", "tol", "n_init"),
    *("warm_start", "sequence", "random_state", "n_threads", "topology"),
    *("init", "transition_prior", "covariance_prior", "label_chain", "decoder", "balance"),
)


def gmm_hmm(old: dict[str, Any]) -> dict[str, Any]:
    n, names = np.shape(old["means_"])[2], old.get("feature_names_in_")
    return {
        "settings": {name: old[name] for name in _SETTINGS if name in old},
        "columns": {
            "names": None if names is None else list(names),
            "families": ["gaussian"] * n,
            "categories": [None] * n,
            "unseen": [0.0] * n,
            "rarest": None,
        },
        "fitted": {name: old[f"{name}_"] for name in _FITTED if f"{name}_" in old},
        "decoder": None,
    }


def conditioned_hmm(old: dict[str, Any]) -> dict[str, Any]:
    fields = gmm_hmm(old)
    return fields | {"settings": fields["settings"] | {"objective": "joint"}}
