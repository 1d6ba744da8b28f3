"""Packages use each other through public names alone. `lint-imports` checks the direction."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

SOURCE = Path(__file__).parents[1] / "src/dialstat"
PACKAGES = [path.stem for path in SOURCE.iterdir() if not path.name.startswith(("__", "py."))]
FROM_IMPORT = re.compile(r"^ *from (dialstat[\w.]*) c?import (\([^)]*\)|.*)", re.MULTILINE)
DOTTED_NAME = re.compile(rf"\b(?:dialstat\.)?((?:{'|'.join(PACKAGES)})(?:\.\w+)+)")


def sources(package):
    paths = [*SOURCE.glob(f"{package}.py"), *SOURCE.glob(f"{package}/**/*.p[xy]*")]
    return "\n".join(path.read_text("utf-8") for path in paths if path.suffix != ".pyc")


def private_uses(text, package):
    """Imported and dotted names, in Python or Cython, with a private part in another package."""
    names = DOTTED_NAME.findall(text) + [
        f"{module}.{name.split()[0]}".removeprefix("dialstat.")
        for module, imported in FROM_IMPORT.findall(text)
        for name in imported.strip("()").split(",")
        if name.strip()
    ]
    return {name for name in names if name.split(".")[0] != package and re.search(r"\._[^_]", name)}


@pytest.mark.parametrize(
    ("line", "private"),
    [
        ("from dialstat.mdp.log._table import Log", True),
        ("from dialstat.mdp import (\n    Log,\n    _log as log,\n)", True),
        ("from dialstat.kernels.mdp.model._table cimport Table", True),
        ("import dialstat.kernels.mdp.evaluation._draws as draws", True),
        ("mdp.Log._read(frame)", True),
        ("from dialstat._core.checks import _converted", True),
        ("from dialstat._core.checks import count as _count", False),
        ("from dialstat.hmm._em import _step", False),
        ("from dialstat import __version__, mdp", False),
    ],
)
def test_private_uses_are_recognised(line, private):
    assert bool(private_uses(line, "hmm")) == private


@pytest.mark.parametrize("package", PACKAGES)
def test_a_package_names_nothing_private_of_another(package):
    assert private_uses(sources(package), package) == set()


@pytest.mark.parametrize("package", PACKAGES)
def test_a_package_reads_only_private_attributes_that_it_or_the_core_defines(package):
    text = re.sub(r"dialstat[\w.]*", "", sources(package))
    defined = re.findall(r"(?m)(?:def |self\.|^ +)(_\w+)", text + sources("_core"))
    named_tuple = {"_asdict", "_fields", "_replace"}
    assert set(re.findall(r"\.(_[a-z]\w*)", text)) - {*defined, *named_tuple} == set()


def test_the_kernels_load_neither_pandas_nor_scikit_learn_and_nothing_loads_dask():
    code = (
        "import sys, dialstat.kernels; print({'pandas', 'sklearn'} & set(sys.modules));"
        "import dialstat.hmm, dialstat.io, dialstat.quality; print('dask' in sys.modules)"
    )
    printed = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert printed.split() == ["set()", "False"]
