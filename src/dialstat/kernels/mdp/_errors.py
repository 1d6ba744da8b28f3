from collections.abc import Sequence
from typing import Any


class UnboundedError(ValueError):
    """At discount 1, a loop that is never left keeps paying or charging.

    Parameters
    ----------
    states : sequence
        The states of the loop, which are kept as an attribute of that name.
    """

    def __init__(self, states: Sequence[Any]) -> None:
        super().__init__(states)
        self.states = states

    def __str__(self) -> str:
        shown = ", ".join(map(str, self.states[:8])) + (", ..." if len(self.states) > 8 else "")
        return (
            f"the value is unbounded at discount 1: the loop through states [{shown}] "
            "has rewards and never ends. Use a discount below 1"
        )
