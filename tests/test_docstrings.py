"""numpydoc's validator, on every public function, class, method and property.

For one package: `pytest tests/test_docstrings.py -k dialstat.hmm`.
"""

import dataclasses
import functools
import importlib
import inspect
import re
import sys
from pathlib import Path

import pytest
from numpydoc.docscrape import get_doc_object
from numpydoc.validate import Validator, validate

import dialstat

PACKAGES = [
    "dialstat",
    "dialstat.plot",
    *(f"dialstat.{name}" for name in dialstat.__all__ if inspect.ismodule(getattr(dialstat, name))),
]
# An extended summary, See Also, and a summary that starts with a verb are not asked for.
OPTIONAL = {"ES01", "SA01", "SS05"}
NEED_AN_EXAMPLE = """
    datasets.simulate_ratings datasets.world
    hmm.ConditionedHMM hmm.GMMHMM hmm.HMM hmm.select_n_components
    io.load io.read_table io.read_transcripts io.save
    kernels.evaluate_policy kernels.forward_backward kernels.solve_mdp kernels.viterbi
    mdp.Log mdp.ModelSwitcher mdp.PolicyModel.gain mdp.PolicyModel.interval mdp.compare mdp.fit
    mdp.from_counts mdp.improve mdp.learning_curve mdp.select_features
    metrics.kappa metrics.rho metrics.uar
    quality.QualityEstimator quality.compare_groups quality.evaluate quality.html_report
""".split()  # noqa: SIM905
PROPERTIES = (property, functools.cached_property)


def is_ours(thing):
    return (getattr(thing, "__module__", None) or "").startswith("dialstat")


def public_callables():
    """Each by its first public name. A method that several classes inherit is listed once."""
    names = {}
    for package in reversed(PACKAGES):
        module = importlib.import_module(package)
        for name in module.__all__:
            thing = getattr(module, name)
            if callable(thing) and is_ours(thing):
                names.setdefault(thing, f"{package}.{name}")
    for cls, name in list(names.items()):
        for member in dir(cls) if inspect.isclass(cls) else ():
            owner = next((base for base in cls.__mro__ if member in vars(base)), None)
            if member.startswith("_") or not is_ours(owner) or re.match("set_.*_request", member):
                continue
            thing = vars(owner)[member]
            if isinstance(thing, PROPERTIES) or callable(getattr(cls, member, None)):
                names.setdefault((owner, member), f"{name}.{member}")
    return sorted(names.values())


@functools.cache
def stub(module):
    """The names in a compiled module's .pyi file, or None for a module in Python."""
    path = Path(sys.modules[module].__file__).with_name(f"{module.rpartition('.')[2]}.pyi")
    if not path.exists():
        return None
    names = {"__name__": "stub"}
    exec(f"from __future__ import annotations\n{path.read_text(encoding='utf-8')}", names)
    return names


class Declared(Validator):
    """Goes by declarations, which compiled code has too, where numpydoc would read the source."""

    def __init__(self, obj_name):
        super().__init__(get_doc_object(self._load_obj(obj_name)))
        self.signature = inspect.Signature()
        if isinstance(self.obj, PROPERTIES):
            return
        declared = self.obj
        if names := stub(self.obj.__module__):
            outer, *inner = self.obj.__qualname__.split(".")
            declared = functools.reduce(getattr, inner, names[outer])
        if inspect.isclass(declared):
            declared = declared.__new__ if "__new__" in vars(declared) else declared.__init__
        if inspect.isfunction(inspect.unwrap(declared)) or inspect.ismethod(declared):
            self.signature = inspect.signature(declared)

    source_file_name = source_file_def_line = None

    @property
    def is_function_or_method(self):
        return callable(self.obj) and not inspect.isclass(self.obj)

    @property
    def method_returns_something(self):
        return self.signature.return_annotation not in (None, "None") and not self.yields

    @property
    def is_result(self):
        """A dataclass that users read and do not build lists its fields as Attributes."""
        return dataclasses.is_dataclass(self.obj) and not self.doc["Parameters"]

    @property
    def doc_all_parameters(self):
        return self._doc_parameters(
            ["Attributes"] if self.is_result else ["Parameters", "Other Parameters"]
        )

    @property
    def signature_parameters(self):
        stars = {inspect.Parameter.VAR_POSITIONAL: "*", inspect.Parameter.VAR_KEYWORD: "**"}
        return tuple(
            stars.get(parameter.kind, "") + name
            for name, parameter in self.signature.parameters.items()
            if name not in ("self", "cls") and not name.startswith("_")
        )

    @property
    def parameter_mismatches(self):
        errors = super().parameter_mismatches
        return [error for error in errors if error[0] == "PR01" or not self.is_result]


@pytest.mark.parametrize("name", public_callables())
def test_numpydoc(name):
    wants_example = name.removeprefix("dialstat.") in NEED_AN_EXAMPLE
    optional = OPTIONAL if wants_example else OPTIONAL | {"EX01"}
    errors = validate(name, Declared)["errors"]
    if messages := [f"{code} {message}" for code, message in errors if code not in optional]:
        pytest.fail("\n".join(messages), pytrace=False)


def test_the_main_calls_exist():
    assert {f"dialstat.{name}" for name in NEED_AN_EXAMPLE} <= set(public_callables())
