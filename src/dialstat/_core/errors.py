"""Errors that suggest an option, which Python and the command line each spell their own way."""

from collections.abc import Callable
from typing import Any, NamedTuple


class Option(NamedTuple):
    """An option, with a value for it unless that is None.

    `python` stands in for ``name=value`` where Python's remedy is not a keyword argument.
    """

    name: str
    value: Any = None
    python: str | None = None

    def __str__(self) -> str:
        value = "[...]" if self.value == [...] else repr(self.value)
        return self.python or (self.name if self.value is None else f"{self.name}={value}")


class OptionError(ValueError):
    """Bad input that an option would settle. Its `args` are pieces of text, and the options.

    Examples
    --------
    >>> print(OptionError("Give ", Option("bins", {"wait": 3}), " to cut it"))
    Give bins={'wait': 3} to cut it
    """

    def __str__(self) -> str:
        return self.message(str)

    def message(self, spell: Callable[[Option], str]) -> str:
        """The message, with each option as `spell` writes it.

        Parameters
        ----------
        spell : callable
            Turns an option, which has a `name` and a `value`, into text.

        Returns
        -------
        str
            The whole message.
        """
        return "".join(spell(part) if isinstance(part, Option) else part for part in self.args)
