"""The commands and their options. Imports nothing heavy, so that help and mistakes are quick."""

import argparse
import shlex
from typing import Any, NoReturn

import dialstat
from dialstat._core.errors import Option
from dialstat._core.formatting import printable
from dialstat.cli._options import add_command, add_seed
from dialstat.cli._policy_options import add_ab, add_policy
from dialstat.cli._quality_options import add_quality


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(formatter_class=argparse.RawDescriptionHelpFormatter, **options)

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"dialstat: error: {printable(message)} (see {self.prog} --help)\n")


def parser() -> argparse.ArgumentParser:
    """Each command sets `run` to the names of its module and function."""
    root = _Parser(
        prog="dialstat",
        description="Policy confidence intervals and Interaction Quality from dialogue logs.",
    )
    root.add_argument("--version", action="version", version=f"dialstat {dialstat.__version__}")
    commands = root.add_subparsers(required=True, title="commands")
    add_seed(add_command(commands, "demo", "_demo", "run both methods on simulated data"))
    add_policy(commands)
    add_ab(commands)
    about = "estimate the quality of each exchange of a dialogue"
    actions = commands.add_parser("quality", help=about, description=about)
    add_quality(actions.add_subparsers(required=True, title="commands"))
    return root


def spelled(option: Option) -> str:
    """An option of the library, as one types it on the command line."""
    flag, value = "--" + option.name.replace("_", "-"), option.value
    if isinstance(value, dict):
        value = [f"{key}={item}" for key, item in value.items()]
    if isinstance(value, list):
        value = ",".join("COLS" if item is ... else str(item) for item in value)
    if value is False:
        return f"--no-{flag[2:]}"
    return flag if value is None or value is True else f"{flag} {shlex.quote(str(value))}"
