"""Version 2 counted the overlaps of any number of texts."""

from typing import Any


def _with_overlaps(old: dict[str, Any]) -> dict[str, Any]:
    return old | {"columns": old["columns"] | {"overlaps": True}}


MIGRATIONS: dict[str, Any] = {
    "quality_estimator": _with_overlaps,
    "interaction_features": _with_overlaps,
}
