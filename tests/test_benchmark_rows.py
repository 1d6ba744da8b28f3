"""Every public call and command has a row in bench/calls."""

import argparse
import inspect
import re
from dataclasses import is_dataclass
from operator import attrgetter

import calls
import pytest

import dialstat
from dialstat.cli._parser import parser

NAMED = {name for rows in calls.sections().values() for row in rows for name in row.names}
# `reference` is left out, as it is the kernels' baseline.
PACKAGES = ["datasets", "hmm", "io", "kernels", "mdp", "metrics", "plot", "quality"]


def resolved(name):
    """The function behind a name, so that a row for a method serves the classes that inherit it."""
    found = attrgetter(name)(dialstat)
    return getattr(found, "__func__", found)


def methods(kind):
    ours = [base for base in kind.__mro__ if base.__module__.startswith("dialstat")]
    names = {name for base in ours for name in vars(base) if not re.match("_|set_.*_request", name)}
    return [name for name in names if callable(getattr(kind, name))]


def public_calls(package):
    """Functions and methods. A class with no methods is a call, unless it only holds results."""
    for name in getattr(dialstat, package).__all__:
        name = f"{package}.{name}"
        found = resolved(name)
        if inspect.isclass(found) and methods(found):
            yield from (f"{name}.{method}" for method in methods(found))
        elif inspect.isclass(found):
            if not is_dataclass(found) and not issubclass(found, (Exception, dict)):
                yield name
        elif callable(found):
            yield name


def commands(root):
    groups = [action for action in root._actions if isinstance(action, argparse._SubParsersAction)]
    below = [name for group in groups for one in group.choices.values() for name in commands(one)]
    return below or [root.prog]


@pytest.mark.parametrize("package", PACKAGES)
def test_every_public_call_has_a_row(package):
    timed = [resolved(name) for name in NAMED if name.startswith(f"{package}.")]
    missing = sorted(name for name in public_calls(package) if resolved(name) not in timed)
    assert not missing, " ".join(missing)


def test_every_command_has_a_row():
    assert {name for name in NAMED if name.startswith("dialstat ")} == set(commands(parser()))
