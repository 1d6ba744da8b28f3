"""The texts of a table's cells."""

import re
from collections.abc import Iterable
from itertools import pairwise
from typing import Any

import numpy as np

from dialstat._core.arrays import Codes

_LETTER = re.compile("[a-zA-Z\u00c0-\u1fff\u3000-\U0010ffff]")


class PackedTexts:
    def __init__(self, pieces: Iterable[tuple[Any, Any]]) -> None:
        self._texts = [bytes(data[a:b]) for offsets, data in pieces for a, b in pairwise(offsets)]

    def __len__(self) -> int:
        return len(self._texts)

    def distinct(self, *, out: Any = None) -> tuple[Codes, tuple[Any, bytes]]:
        numbers = {b"": -1}
        codes = np.empty(len(self), np.int32) if out is None else out
        codes[:] = [numbers.setdefault(text, len(numbers) - 1) for text in self._texts]
        return codes, (np.cumsum(list(map(len, numbers))), b"".join(numbers))

    def shapes(self) -> tuple[Codes, list[str]]:
        numbers: dict[str, int] = {}
        codes = [numbers.setdefault(_shape(text.decode()), len(numbers)) for text in self._texts]
        return np.array(codes, np.int32), list(numbers)

    def survey(self) -> tuple[bool, str]:
        padded = any(min(text[0], text[-1]) <= ord(" ") for text in self._texts if text)
        characters = dict.fromkeys(b"".join(self._texts).decode())
        return padded, "".join(x for x in characters if not x.isascii())


def _shape(text: str) -> str:
    counted = text if len(text.encode()) > 18 else re.sub("^[^0-9]*", "", text)
    if len(_LETTER.findall(counted)) > 1:
        return ""
    shape = re.sub("[1-9][0-9]*", lambda digits: "1" * len(digits[0]), text)
    return shape[:-1] + "0" if text.endswith("0") else shape
