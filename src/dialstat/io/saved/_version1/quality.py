"""A version 1 QualityEstimator left its windows and the sizes of its inputs to the code."""

from typing import Any

import numpy as np

_WINDOWS = [1, 2, 4, 8]
_MEASURE_SIZE, _CATEGORY_SIZE = 0.1, 0.3  # as inputs of the ridge regressions
_SIGNAL_SIZE = 0.2  # of the measures, as inputs of the network


def quality_estimator(old: dict[str, Any]) -> dict[str, Any]:
    encoding, network = old["encoding_"], old["network_"]
    columns, n_measures = encoding["columns"], len(encoding["centre"])
    coef = old["coef_"].copy()
    coef[:n_measures] *= _MEASURE_SIZE
    coef[n_measures:][: sum(map(len, columns["categories"]))] *= _CATEGORY_SIZE
    sizes = np.repeat([1, _SIGNAL_SIZE], [coef.shape[1], n_measures])
    return {
        "options": {name: old[name] for name in ("sequence", "text", "decision", "random_state")},
        "feature_names": old.get("feature_names_in_"),
        "n_features": old["n_features_in_"],
        "needs_lengths": old["needs_lengths_"],
        "first": None,
        "tokeniser": 1,
        # Version 1 never refused a column as unseen.
        "columns": columns | {"left_out": {}, "unseen_shares": [1.0] * len(columns["categorical"])},
        "encoding": {
            "terms": encoding["terms"],
            "missing_flags": encoding["gaps"],
            "tracked_categories": encoding["tracked"],
            "centre": encoding["centre"],
            "scale": encoding["scale"],
            "known_terms": [0.0] * len(columns["text"]),
            "term_shares": np.zeros((len(columns["text"]), len(encoding["terms"])), np.float32),
        },
        "coef": coef[None],
        "intercept": old["intercept_"][None],
        "windows": _WINDOWS,
        "turn_head": {
            "classes": old["classes_"],
            "values": old["values_"],
            "continuous": False,
            "weights": network["weights"][None] * np.tile(sizes, len(_WINDOWS) + 1)[:, None],
            "bias": network["bias"][None],
            "output": network["output"][None],
            "gains": old["gains_"],
        },
        "dialogue_head": None,
        "held_out": np.zeros((2, 0), np.uint32),
    }
