import numpy as np


def cell(value, digits=3):
    if not isinstance(value, float):
        return str(value)
    return np.format_float_positional(value, precision=digits, fractional=False, trim="-")


def show(title, rows):
    """Print like dictionaries as a Markdown table, each as soon as it comes."""
    print(f"\n## {title}\n")
    for number, row in enumerate(rows):
        heading = [row, ["---"] * len(row)] if number == 0 else []
        for cells in [*heading, row.values()]:
            print("|", " | ".join(map(cell, cells)), "|", flush=True)
