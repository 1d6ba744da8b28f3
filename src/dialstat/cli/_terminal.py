"""Text that is safe to show on a terminal."""

import re
import sys

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def printable(text: object) -> str:
    """Spell out control characters, line breaks and changes of writing direction."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], str(text))


def tell(message: str) -> None:
    """Write one line to standard error."""
    print(f"dialstat: {printable(message)}", file=sys.stderr)
