"""Version 2 counted the overlaps of any number of texts, and had no signals or encoder."""

from typing import Any


def _with_overlaps(old: dict[str, Any]) -> dict[str, Any]:
    return old | {"columns": old["columns"] | {"overlaps": True}}


def _estimator(old: dict[str, Any]) -> dict[str, Any]:
    return _with_overlaps(old) | {
        "encoding": old["encoding"] | {"signals": None},
        "embedding": None,
    }


MIGRATIONS: dict[str, Any] = {
    "quality_estimator": _estimator,
    "interaction_features": _with_overlaps,
}
