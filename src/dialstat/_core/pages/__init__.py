"""Report pages: one HTML file that needs no other and runs no script.

A package's page lies in its `templates` folder, extends "base.html" and imports "macros.html".
"""

from dataclasses import dataclass
from typing import Any

import numpy as np


def render(package: str, template: str, *, title: str, **values: Any) -> str:
    """Fill in a template of `package`. Every value is escaped, so users' text stays text."""
    from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

    pages = Environment(
        loader=ChoiceLoader([PackageLoader(package), PackageLoader(__name__)]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return pages.get_template(template).render(title=title, **values)


@dataclass(frozen=True)
class Axis:
    """Called with a value, it gives the place from 0 to 100."""

    low: float
    high: float

    @classmethod
    def over(cls, values: Any) -> "Axis":
        return cls(float(np.min(values)), float(np.max(values)))

    def __call__(self, value: float) -> float:
        return round(100 * (value - self.low) / (self.high - self.low or 1), 2)

    def text(self, value: float, sign: str = "") -> str:
        """To about a hundredth of the axis."""
        digits = max(0, 2 - int(np.log10(self.high - self.low or 1) // 1))
        return f"{value:{sign}z,.{digits}f}".replace("-", "−")
