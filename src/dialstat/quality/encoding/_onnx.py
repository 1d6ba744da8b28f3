"""A pretrained sentence encoder in ONNX format, from a folder or from the Hugging Face Hub."""

import json
import os
import re
from functools import lru_cache
from itertools import groupby
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from dialstat._core.errors import Option, OptionError
from dialstat.kernels import thread_count

_NETWORKS = ["onnx/model.onnx", "model.onnx"]
_TOKENISER, _POOLING = "tokenizer.json", "1_Pooling/config.json"
_MOST_TOKENS = 256  # of a text, if the tokeniser sets no limit
_BATCH_TOKENS = 2048
_HALF_A_CHARACTER = re.compile("[\ud800-\udfff]")


class OnnxEncoder:
    """The mean of a transformer's last layer, or its first token if the folder says so."""

    def __init__(self, folder: Path) -> None:
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # or the import reports to Microsoft
        import onnxruntime
        from tokenizers import Tokenizer, Truncation

        networks = [folder / name for name in _NETWORKS if (folder / name).is_file()]
        if not networks or not (folder / _TOKENISER).is_file():
            needs = f"{_TOKENISER}, and {' or '.join(_NETWORKS)}"
            raise OptionError(Option("embedding"), f": {folder} must hold {needs}")
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = thread_count()
        try:
            tokeniser = Tokenizer.from_file(folder / _TOKENISER)
            self._session = onnxruntime.InferenceSession(
                networks[0], options, providers=["CPUExecutionProvider"]
            )
        except Exception as error:  # both libraries have kinds of their own
            raise OptionError(Option("embedding"), f": {folder} is damaged: {error}") from None
        tokeniser.padding = None
        tokeniser.truncation = tokeniser.truncation or Truncation(_MOST_TOKENS)
        self._tokeniser = tokeniser.compile()
        pooling = (
            json.loads((folder / _POOLING).read_bytes()) if (folder / _POOLING).exists() else {}
        )
        self._first_token = bool(pooling.get("pooling_mode_cls_token"))

    def __call__(self, texts: list[str]) -> NDArray[np.float32]:
        """Texts of one length go together, so none is padded and none affects another."""
        whole = [_HALF_A_CHARACTER.sub("\ufffd", text) for text in texts]
        ids = [found.ids or [0] for found in self._tokeniser.encode_batch(whole)]
        order, vectors = np.argsort(list(map(len, ids)), kind="stable"), []
        for length, places in groupby(order.tolist(), lambda at: len(ids[at])):
            alike, step = (
                np.array([ids[at] for at in places], np.int64),
                _BATCH_TOKENS // length + 1,
            )
            vectors += [self._pooled(alike[at : at + step]) for at in range(0, len(alike), step)]
        return np.vstack(vectors)[order.argsort()]

    def _pooled(self, ids: NDArray[np.int64]) -> NDArray[np.float32]:
        given = {"input_ids": ids, "attention_mask": 0 * ids + 1, "token_type_ids": 0 * ids}
        if unknown := {x.name for x in self._session.get_inputs()} - set(given):
            problem = f": this is no sentence encoder, since it takes {min(unknown)!r}"
            raise OptionError(Option("embedding"), problem)
        states = self._session.run(
            None, {x.name: given[x.name] for x in self._session.get_inputs()}
        )
        if states[0].ndim == 2:  # the network pools them itself
            return states[0]
        return states[0][:, 0] if self._first_token else states[0].mean(axis=1)


def open_encoder(name: str, *, download: bool) -> OnnxEncoder:
    """Without `download`, a hub's model must be in this machine's cache already."""
    folder = Path(name) if Path(name).is_dir() else _from_hub(name, download)
    return _opened(folder.resolve(), *(x.stat().st_mtime_ns for x in folder.glob("**/model.onnx")))


@lru_cache(2)
def _opened(folder: Path, *_versions: int) -> OnnxEncoder:
    return OnnxEncoder(folder)


def _from_hub(name: str, download: bool) -> Path:
    from huggingface_hub import snapshot_download, try_to_load_from_cache

    try:
        cached = [try_to_load_from_cache(name, file) for file in (_TOKENISER, *_NETWORKS)]
        if isinstance(cached[0], str) and any(isinstance(file, str) for file in cached[1:]):
            return Path(cached[0]).parent
        if download:
            return Path(snapshot_download(name, allow_patterns=[_TOKENISER, _POOLING, *_NETWORKS]))
    except Exception as error:  # of the hub, of its HTTP client, or of the name
        why = str(error).strip().partition("\n")[0]
        problem = f": {name!r} is no folder, and the hub did not give it: {why}"
        raise OptionError(Option("embedding"), problem) from None
    raise OptionError(
        f"this model needs the sentence encoder {name!r}, which is not on this machine. A saved "
        "model downloads nothing by itself: give that name, or the encoder's folder, as ",
        Option("embedding", python="model.set_params(embedding=...)"),
    )
