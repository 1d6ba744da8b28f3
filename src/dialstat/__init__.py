"""Policy confidence intervals and Interaction Quality from dialogue logs.

Submodules load on first use, so that `dialstat.kernels` costs no more than NumPy to import.
"""

from importlib import import_module
from os import PathLike
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dialstat import datasets, hmm, kernels, mdp, metrics, quality, reference

__version__ = "0.1.0"
__all__ = [
    "datasets",
    "hmm",
    "kernels",
    "load",
    "mdp",
    "metrics",
    "quality",
    "reference",
    "save",
    "show_config",
]


def __getattr__(name: str) -> Any:
    if name in __all__ or name == "plot":
        return import_module(f"dialstat.{name}")
    raise AttributeError(f"module 'dialstat' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__


def save(model: Any, path: str | PathLike[str]) -> None:
    """Write a fitted policy, HMM or `QualityEstimator` to one file, with no pickle.

    An existing file is replaced only once the new one is whole. A policy keeps its coded steps,
    which its intervals need, but no ids and no other columns of the log.
    """
    from dialstat import _storage

    _storage.save(model, path)


def load(path: str | PathLike[str]) -> Any:
    """Read a model that `save` wrote, in this release or any earlier one."""
    from dialstat import _storage

    return _storage.load(path)


def show_config() -> None:
    """Print the versions, instruction set and thread count in use."""
    import platform
    from importlib.metadata import version

    from dialstat import kernels

    print(f"dialstat {__version__} on Python {platform.python_version()}, {platform.machine()}")
    print(
        f"instruction set: {kernels.instruction_set()} (of {', '.join(kernels.instruction_sets())})"
    )
    print(f"threads: {kernels.thread_count()}")
    print(
        ", ".join(
            f"{name} {version(name)}" for name in ["numpy", "scipy", "pandas", "scikit-learn"]
        )
    )
