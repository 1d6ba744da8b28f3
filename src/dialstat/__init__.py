"""Policy confidence intervals and Interaction Quality from dialogue logs.

Submodules load on first use, so that `dialstat.kernels` costs no more than NumPy to import.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from dialstat._core.errors import OptionError

if TYPE_CHECKING:
    from dialstat import datasets, hmm, io, kernels, mdp, metrics, quality, reference
    from dialstat.io import load, save

__version__ = "0.3.0"
__all__ = [
    "OptionError",
    "datasets",
    "hmm",
    "io",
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
    if name in ("load", "save"):
        return getattr(import_module("dialstat.io"), name)
    if name in __all__ or name == "plot":
        return import_module(f"dialstat.{name}")
    raise AttributeError(f"module 'dialstat' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__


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
