"""Each module here with no underscore in its name is one `method=` of interval.

It gives `LEAST_USERS`, and `sample(evaluator, candidates, draws, by_state)`, which returns `Draws`
of one candidate's value or of the first's less the second's.
"""

import pkgutil
from functools import cache
from importlib import import_module
from typing import Any

from dialstat._core.checks import choice


@cache
def _names() -> list[str]:
    return [x.name for x in pkgutil.iter_modules(__path__) if not x.name.startswith("_")]


def method_named(name: str) -> Any:
    return import_module(f"{__name__}.{choice('method', name, *_names())}")
