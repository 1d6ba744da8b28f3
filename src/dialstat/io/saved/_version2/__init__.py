"""Format version 2 had the same kinds and container, and some other fields."""

from typing import Any

from dialstat.io.saved._version2 import policy, quality


def migrate(kind: str, fields: dict[str, Any]) -> dict[str, Any]:
    """The model's fields in the present format."""
    migration = (policy.MIGRATIONS | quality.MIGRATIONS).get(kind)
    return fields if migration is None else migration(fields)
