"""Saved models: one zip file of `model.json` and numbered `.npy` arrays."""

import json
import os
import zipfile
from typing import Any

import numpy as np

from dialstat import __version__
from dialstat._codec import MODELS, Decoder, Encoder
from dialstat._files import atomic

FORMAT_VERSION = 1
_HEADER = "model.json"


def save(model: Any, path: str | os.PathLike[str]) -> None:
    if type(model) not in MODELS:
        kinds = ", ".join(kind.__name__ for kind in MODELS)
        raise TypeError(f"model must be one of {kinds}, got {type(model).__name__}")
    encoder = Encoder()
    header = {
        "format": "dialstat",
        "version": FORMAT_VERSION,
        "written_by": __version__,
        "model": encoder.encode(model),
    }
    with (
        atomic(path) as draft,
        zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
    ):
        archive.writestr(_HEADER, json.dumps(header, allow_nan=False))
        for number, array in enumerate(encoder.arrays):
            with archive.open(f"{number}.npy", "w", force_zip64=True) as entry:
                np.save(entry, array, allow_pickle=False)


def load(path: str | os.PathLike[str]) -> Any:
    with open(path, "rb") as file:
        try:
            archive = zipfile.ZipFile(file)
            header = json.loads(archive.read(_HEADER))
            if (version := header["version"]) <= FORMAT_VERSION:
                return _decoded(header["model"], archive)
        except MemoryError:
            raise
        except Exception as error:  # zipfile, zlib, json and NumPy each have kinds of their own
            raise ValueError(f"{path} is damaged, or is not a dialstat model: {error}") from None
    raise ValueError(
        f"{path} has format version {version}, which is newer than the {FORMAT_VERSION} that "
        f"dialstat {__version__} reads: upgrade dialstat"
    )


def _decoded(tree: Any, archive: zipfile.ZipFile) -> Any:
    def array(number: int) -> Any:
        with archive.open(f"{number}.npy") as entry:
            found = np.lib.format.read_array(entry, allow_pickle=False)
            entry.read()  # reaching the end is what checks the CRC
        return found.astype(found.dtype.newbyteorder("="), copy=False)

    model = Decoder(array).decode(tree)
    if type(model) not in MODELS:
        raise TypeError(f"it holds a {type(model).__name__}")
    return model
