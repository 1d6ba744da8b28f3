from typing import Any

MIGRATIONS: dict[str, Any] = {}
