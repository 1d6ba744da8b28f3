"""What a pretrained sentence encoder makes of each exchange's texts."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dialstat._core.arrays import Floats, Indices
from dialstat._core.errors import Option, OptionError
from dialstat.quality.encoding._onnx import open_encoder
from dialstat.quality.encoding._text import FEW_TEXTS, Texts

Vectors = NDArray[np.float32]

# A saved model keeps what its encoder makes of these, and so can tell it from another.
_PROBES = [
    "Hello, where is my order? I would like a refund.",
    "Sorry, I did not understand, and cannot help with that.",
    "no, that is wrong",
    "Great, thank you!",
]
_ROUNDING = 0.01  # how far apart two processors may put one vector of unit length
_COSINE_SIZE = 0.5  # its standard deviation in the ridge, beside a total of 1 for the vectors


class Encoder:
    """From texts to vectors of unit length, by a hub's name, a folder or a function."""

    def __init__(self, source: Any, expected: dict[str, Any] | None = None) -> None:
        """`expected` is the `fingerprint` that it must have. Nothing is opened or run yet."""
        if not (isinstance(source, str | os.PathLike) or callable(source) or expected):
            raise TypeError(
                "embedding must be an ONNX model's name on the hub, its folder, or a function "
                f"from a list of texts to an array with a row for each; got {source!r:.80}"
            )
        self.source, self._expected, self._unchecked = source, expected, bool(expected)
        self.download = True

    @property
    def name(self) -> str | None:
        """None for a function."""
        return os.fspath(self.source) if isinstance(self.source, str | os.PathLike) else None

    def __call__(self, texts: list[str]) -> Vectors:
        if self._unchecked:
            self._check()
        return self._encode(texts)

    def fingerprint(self) -> dict[str, Any]:
        if self._expected is None:
            self._expected = {"texts": _PROBES, "vectors": self._encode(_PROBES)}
        return self._expected

    def _check(self) -> None:
        expected = self.fingerprint()
        found = self._encode(expected["texts"])
        if (
            found.shape != expected["vectors"].shape
            or np.linalg.norm(found - expected["vectors"], axis=1).max() > _ROUNDING
        ):
            which = repr(self.name) if self.name else "this function"
            problem = f": {which} is not the encoder that the model was fitted with"
            raise OptionError(Option("embedding"), problem)
        self._unchecked = False

    def _encode(self, texts: list[str]) -> Vectors:
        if self.source is None:
            raise OptionError(
                "this model was fitted with a function as its encoder, which no file holds. Give "
                "the same one again, as ",
                Option("embedding", python="model.set_params(embedding=function)"),
            )
        name = self.name
        encode = self.source if name is None else open_encoder(name, download=self.download)
        vectors = np.asarray(encode(list(texts)), np.float32)
        if vectors.ndim != 2 or len(vectors) != len(texts) or not vectors.shape[1]:
            raise ValueError(
                f"embedding must give a row for each of {len(texts)} texts, "
                f"but gave the shape {vectors.shape}"
            )
        if not (whole := np.isfinite(vectors).all(axis=1)).all():
            raise ValueError(f"embedding gave NaN or infinity for {texts[whole.argmin()]!r:.80}")
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-30)


class Remembered:
    """An `embedding` that all copies of a model share, so that each text is encoded once."""

    def __init__(self, source: Any) -> None:
        self._encoder = Encoder(source)
        self._known: dict[str, Vectors] = {}

    def __call__(self, texts: list[str]) -> Vectors:
        self.learn(texts)
        return np.array([self._known[text] for text in texts])

    def learn(self, texts: Iterable[str]) -> None:
        if new := [text for text in dict.fromkeys(texts) if text not in self._known]:
            self._known.update(zip(new, self._encoder(new), strict=True))

    def __deepcopy__(self, _: Any) -> Self:
        return self


@dataclass(frozen=True, eq=False)
class Embedding:
    """A block of the design: each text's vector and each two texts' cosine, centred and scaled."""

    encoder: Encoder
    centre: Vectors
    scale: Vectors

    @classmethod
    def fit(cls, source: Any, texts: Texts, rows: Indices) -> tuple[Self, Vectors]:
        """On the `rows` of labelled dialogues. The block is 0 in the others, which no fit reads."""
        if not 0 < texts.n_columns <= FEW_TEXTS:
            problem = (
                f" needs 1 to {FEW_TEXTS} columns of text, but there are {texts.n_columns}. See "
            )
            raise OptionError(Option("embedding"), problem, Option("text"))
        raw = _raw(encoder := Encoder(source), texts, rows)
        variances, width = raw.var(axis=0), _width(raw.shape[1], texts.n_columns) * texts.n_columns
        variances[:width], variances[width:] = (
            variances[:width].sum(),
            variances[width:] / _COSINE_SIZE**2,
        )
        self = cls(encoder, raw.mean(axis=0), np.sqrt(variances.clip(1e-3)))
        block = np.zeros((texts.n_rows, raw.shape[1]), np.float32)
        block[rows] = (raw - self.centre) / self.scale
        return self, block

    def encode(self, texts: Texts) -> Vectors:
        raw = _raw(self.encoder, texts, np.arange(texts.n_rows), len(self.centre))
        raw -= self.centre
        raw /= self.scale
        return raw

    def owners(self, n_texts: int) -> Indices:
        """The text of each column of the block; `n_texts` for the cosines."""
        return (np.arange(len(self.centre)) // _width(len(self.centre), n_texts)).clip(0, n_texts)

    def with_source(self, source: Any) -> Self:
        """With what should be the same encoder, as it is to be had here."""
        return replace(self, encoder=Encoder(source, self.encoder.fingerprint()))

    def to_dict(self) -> dict[str, Any]:
        fields = {"name": self.encoder.name, "probes": self.encoder.fingerprint()}
        return fields | {"centre": self.centre, "scale": self.scale}

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> Self:
        encoder = Encoder(fields["name"], fields["probes"])
        encoder.download = False  # a file must not choose what this machine fetches
        return cls(encoder, fields["centre"], fields["scale"])


def _width(n_columns: int, n_texts: int) -> int:
    """Of one text's vector."""
    return (n_columns - n_texts * (n_texts - 1) // 2) // n_texts


def _raw(encoder: Encoder, texts: Texts, rows: Indices, width: int | None = None) -> Vectors:
    """Each distinct text is encoded once. An empty one is 0."""
    cells = np.array([texts.text(i, row) for i in range(texts.n_columns) for row in rows], object)
    cells[[not x.strip() for x in cells]] = None
    codes, distinct = pd.factorize(cells)
    if not len(distinct):
        if width is None:
            raise OptionError(Option("embedding"), ": the rated dialogues have no text")
        return np.zeros((len(rows), width), np.float32)
    found = encoder(distinct.tolist())
    each = np.vstack([found, 0 * found[:1]])[codes.reshape(texts.n_columns, -1)]
    cosines: list[Floats] = [np.einsum("rd,rd->r", a, b) for a, b in combinations(each, 2)]
    raw = np.column_stack([*each, *cosines])
    if width not in (None, raw.shape[1]):
        raise ValueError(
            f"embedding gave vectors of another length than in training: {found.shape[1]}"
        )
    return raw
