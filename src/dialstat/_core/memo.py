"""Results that are worked out once for an object, and forgotten with it."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast
from weakref import WeakKeyDictionary

F = TypeVar("F", bound=Callable[..., Any])


def memoised(function: F) -> F:
    """Keep a result for as long as the first argument lives, so it must not refer to that."""
    results: WeakKeyDictionary[Any, dict[Any, Any]] = WeakKeyDictionary()

    @wraps(function)
    def remembering(owner: Any, *others: Any) -> Any:
        known = results.setdefault(owner, {})
        if others not in known:
            known[others] = function(owner, *others)
        return known[others]

    return cast(F, remembering)
