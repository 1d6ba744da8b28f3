"""Intervals and users' text, as they are shown."""

import re
from math import floor, log10
from typing import Any

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def printable(text: object) -> str:
    """Spell out control characters, line breaks and changes of writing direction."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], str(text))


def bracket(interval: Any, style: str | None = None) -> str:
    """``estimate [low, high]``, by default to three digits of its width."""
    if style is None:
        width = interval.high - interval.low
        style = f".{max(2 - floor(log10(width)), 0)}f" if 1e-4 < width < 1e9 else ".6g"
    return f"{interval.estimate:z{style}} [{interval.low:{style}}, {interval.high:{style}}]"
