"""The options that commands share."""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any


def add_command(commands: Any, name: str, module: str, about: str, examples: str = "") -> Any:
    command = commands.add_parser(name, help=about, description=about, epilog=examples)
    command.set_defaults(run=(module, name))
    return command


def add_file(command: Any, dialogue: str | None = "dialogue") -> Callable[..., Any]:
    """Add the input and how to read it; return the means to add more columns."""
    about = "CSV, TSV, JSON Lines, Excel, Parquet or a folder of its parts; - for standard input"
    command.add_argument("file", metavar="FILE", type=Path, help=about)
    add = command.add_argument_group("reading, where the file leaves doubt").add_argument
    add("--sheet", metavar="NAME", help="of a workbook")
    add("--encoding", help="such as cp1252 (default: UTF-8 or UTF-16)")
    add("--delimiter", metavar="CHAR", help=r"what separates the fields; \t for a tab")
    add("--quote", metavar="CHAR", default='"', help="around fields; '' for none (default: \")")
    add("--decimal", choices=["point", "comma"], help="the decimal mark")
    add("--date-format", metavar="FORMAT", help="of --order, such as %%d/%%m/%%Y")
    add = command.add_argument_group("columns (COLS is a list with commas)").add_argument
    about = f"the dialogue's id (default: {dialogue or 'as in training'})"
    add("--dialogue", metavar="COL", default=dialogue, help=about)
    add("--order", metavar="COL", help="the turn number or time (default: found, if need be)")
    add("--no-order", **none_for("order", "keep the rows' order, whatever their times say"))
    return add


def add_resampling(group: Any) -> None:
    group.add_argument("--level", type=float, default=0.95, help="of intervals (default: 0.95)")
    group.add_argument("--draws", **whole(1, 1000, "behind each interval (default: 1000)"))
    group.add_argument("--jobs", **whole(1, None, "processes to work in (default: 1)"))
    add_seed(group)


def add_seed(group: Any) -> None:
    group.add_argument("--seed", **whole(0, 0, "of everything random (default: 0)"))


def add_output(command: Any, picture: str) -> Callable[..., Any]:
    add = command.add_argument_group("output").add_argument
    add("--json", action="store_true", help="print JSON")
    add("--plot", metavar="IMAGE", type=Path, help=f"draw {picture} (.png, .svg or .pdf)")
    return add


def none_for(name: str, about: str) -> dict[str, Any]:
    """A flag which says that no column has this role, so that none is looked for."""
    return {"dest": name, "action": "store_false", "default": None, "help": about}


def columns(about: str) -> dict[str, Any]:
    return dict(metavar="COLS", type=column_list, action="extend", default=[], help=about)  # noqa: C408


def whole(least: int, default: int | None, about: str) -> dict[str, Any]:
    def parse(text: str) -> int:
        if not text.isdecimal() or int(text) < least:
            raise argparse.ArgumentTypeError(f"needs a whole number from {least} up, got {text!r}")
        return int(text)

    return {"metavar": "N", "type": parse, "default": default, "help": about}


def column_list(text: str) -> list[str]:
    if not (names := [name.strip() for name in text.split(",") if name.strip()]):
        raise argparse.ArgumentTypeError("needs at least one column")
    return names
