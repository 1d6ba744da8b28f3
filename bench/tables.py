import numpy as np


def show(title, rows):
    """Print a list of like dictionaries as a Markdown table."""

    def cell(value):
        if not isinstance(value, float):
            return str(value)
        return np.format_float_positional(value, precision=3, fractional=False, trim="-")

    print(f"\n## {title}\n")
    for cells in [rows[0], ["---"] * len(rows[0]), *(row.values() for row in rows)]:
        print("|", " | ".join(map(cell, cells)), "|")
