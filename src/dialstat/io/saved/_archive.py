"""Saved models: one zip file of `model.json` and numbered `.npy` arrays.

A model is saved as its `to_dict()`, whose fields docs/saved-models.md lists.
"""

import json
import os
import zipfile
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dialstat import __version__
from dialstat._core.files import atomic
from dialstat.io.saved import _version1, _version2
from dialstat.io.saved._codec import decode, encode

FORMAT_VERSION = 3
# Each kind's name in a file, and its public class, which is imported only when it is needed.
KINDS = {
    "policy": "mdp.PolicyModel",
    "model_switcher": "mdp.ModelSwitcher",
    "hmm": "hmm.HMM",
    "gmm_hmm": "hmm.GMMHMM",
    "conditioned_hmm": "hmm.ConditionedHMM",
    "quality_estimator": "quality.QualityEstimator",
    "hybrid_hmm": "quality.HybridHMM",
    "interaction_features": "quality.InteractionFeatures",
}
_HEADER = "model.json"


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a fitted model to one file, with no pickle.

    Parameters
    ----------
    model : policy, switcher, HMM or quality model
        Of one of the classes that `mdp`, `hmm` and `quality` offer, and not of a subclass.
    path : str or path
        An existing file is replaced only once the new one is whole.

    Examples
    --------
    >>> import tempfile
    >>> import dialstat
    >>> model = dialstat.hmm.GMMHMM(2, random_state=0).fit([[0.0], [0.1], [5.0], [5.2]] * 3)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     dialstat.save(model, f"{folder}/model.dialstat")
    ...     dialstat.load(f"{folder}/model.dialstat")
    GMMHMM(n_components=2, random_state=0)
    """
    arrays: list[NDArray[Any]] = []
    header = {
        "format": "dialstat",
        "version": FORMAT_VERSION,
        "written_by": __version__,
        "kind": _kind_of(model),
        "model": encode(model.to_dict(), arrays),
    }
    with (
        atomic(path) as draft,
        zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
    ):
        archive.writestr(_HEADER, json.dumps(header, allow_nan=False))
        for number, array in enumerate(arrays):
            with archive.open(f"{number}.npy", "w", force_zip64=True) as entry:
                np.save(entry, array, allow_pickle=False)


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model that `save` wrote, in this release or any earlier one.

    Parameters
    ----------
    path : str or path
        The file. No code in it is ever run.

    Returns
    -------
    model
        Of the class that was saved, with the same predictions.

    Examples
    --------
    >>> import tempfile
    >>> import dialstat
    >>> model = dialstat.hmm.GMMHMM(2, random_state=0).fit([[0.0], [0.1], [5.0], [5.2]] * 3)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     dialstat.save(model, f"{folder}/model.dialstat")
    ...     dialstat.load(f"{folder}/model.dialstat")
    GMMHMM(n_components=2, random_state=0)
    """
    with open(path, "rb") as file:
        try:
            archive = zipfile.ZipFile(file)
            header, array = json.loads(archive.read(_HEADER)), partial(_array, archive)
            if (version := header["version"]) == 1:
                kind, fields = _version1.migrate(header["model"], array)
            elif version <= FORMAT_VERSION:
                kind, fields = header["kind"], decode(header["model"], array)
            if version <= 2:
                fields = _version2.migrate(kind, fields)
            if version <= FORMAT_VERSION:
                return _class_of(kind).from_dict(fields)
        except MemoryError:
            raise
        except Exception as error:  # zipfile, zlib, json and NumPy each have kinds of their own
            raise ValueError(f"{path} is damaged, or is not a dialstat model: {error}") from None
    raise ValueError(
        f"{path} has format version {version}, which is newer than the {FORMAT_VERSION} that "
        f"dialstat {__version__} reads: upgrade dialstat"
    )


def _class_of(kind: str) -> Any:
    package, name = KINDS[kind].split(".")
    return getattr(import_module(f"dialstat.{package}"), name)


def _kind_of(model: Any) -> str:
    names = {path.partition(".")[2]: kind for kind, path in KINDS.items()}
    kind = names.get(type(model).__name__)
    if kind is None or type(model) is not _class_of(kind):
        raise TypeError(f"model must be one of {', '.join(names)}, got {type(model).__name__}")
    return kind


def _array(archive: zipfile.ZipFile, number: int) -> NDArray[Any]:
    with archive.open(f"{number}.npy") as entry:
        found = np.lib.format.read_array(entry, allow_pickle=False)
        entry.read()  # reaching the end is what checks the CRC
    return found.astype(found.dtype.newbyteorder("="), copy=False)
