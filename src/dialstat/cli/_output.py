"""What the commands share: their input, tables for people, JSON for programs, and plots."""

import json
from argparse import Namespace
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from dialstat import io
from dialstat._core.files import atomic, output_format
from dialstat._core.formatting import printable

READING = ("sheet", "encoding", "delimiter", "quote", "decimal", "date_format")


def read(args: Namespace, wanted: Mapping[str, str], *, others: bool) -> "io.TextTable":
    """The command's file. `wanted` has the option that names each column."""
    return io.TextTable(args.file, wanted, others=others, **{o: vars(args)[o] for o in READING})


def show(*parts: str | pd.DataFrame) -> None:
    """Print lines and tables."""
    for part in parts:
        print(_layout(part) if isinstance(part, pd.DataFrame) else printable(part), flush=True)


def _layout(table: pd.DataFrame) -> str:
    """The first column to the left, and the others to the right."""
    columns: list[list[str]] = []
    for name, values in table.items():
        cells = [_cell(value) for value in (name, *values.tolist())]
        width = max(map(len, cells))
        columns.append([cell.rjust(width) if columns else cell.ljust(width) for cell in cells])
    return "\n".join("  ".join(row) for row in zip(*columns, strict=True))


def _cell(value: Any) -> str:
    if pd.isna(value):
        return "(missing)"
    return f"{value:.4g}" if isinstance(value, float) and value % 1 else printable(value)


def show_json(result: Mapping[str, Any]) -> None:
    """Print strict JSON: what is missing is null. A table is a list of records."""
    text = json.dumps(result, default=_plain)
    print(json.dumps(json.loads(text, parse_constant=lambda _: None)))


def _plain(value: Any) -> Any:
    if isinstance(value, pd.DataFrame):
        return value.rename(columns=str).to_dict("records")
    return None if pd.isna(value) else value.item() if hasattr(value, "item") else str(value)


def check_outputs(inputs: list[Path], *, table: bool = True, **outputs: Path | None) -> None:
    """Refuse, before any work is done, files that cannot or must not be written.

    `table` says that the output named "output" is one.
    """
    taken = list(inputs)
    for option, path in outputs.items():
        if path is None:
            continue
        if any(_same_file(path, other) for other in taken):
            raise ValueError(f"--{option}: {path} is already an input or output of this command")
        if any(
            other.is_dir() and path.resolve().is_relative_to(other.resolve()) for other in inputs
        ):
            raise ValueError(f"--{option}: {path} would become a part of the input folder")
        if path.is_dir() or not path.parent.is_dir():
            raise ValueError(f"--{option}: {path} must be a file in a folder that exists")
        taken.append(path)
    if table and (output := outputs.get("output")):
        output_format(output)
    if (page := outputs.get("report")) and page.suffix.lower() not in (".html", ".htm"):
        raise ValueError(f"--report: {page} must end in .html")
    if picture := outputs.get("plot"):
        if picture.suffix.lower() not in (".png", ".svg", ".pdf"):
            raise ValueError(f"--plot: {picture} must end in .png, .svg or .pdf")
        import matplotlib  # noqa: F401


def _same_file(a: Path, b: Path) -> bool:
    return a.samefile(b) if a.exists() and b.exists() else a.resolve() == b.resolve()


def write_page(path: Path, page: str) -> None:
    with atomic(path) as temporary:
        temporary.write_text(page, encoding="utf-8", errors="replace")


def write_plot(path: Path, draw: Callable[..., Any]) -> None:
    """Save what ``draw(ax=...)`` draws."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7.5, 4.5), dpi=150, layout="constrained")
    draw(ax=figure.subplots())
    with atomic(path) as temporary:
        figure.savefig(temporary, format=path.suffix[1:].lower())
