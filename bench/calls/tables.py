from functools import cache, partial

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import compute

from calls import row, scratch
from dialstat import io, kernels

ROWS = {"sizes": (1000, 1_000_000)}


@cache
def table(n):
    rng, dialogue = np.random.default_rng(0), pd.Series(np.arange(n) // 20)
    return pd.DataFrame(
        {
            "dialogue": "call-" + dialogue.astype(str),
            "turn": np.arange(n) % 20,
            "sure": rng.random(n) < 0.5,
            "confidence": rng.random(n).round(4),
            "action": rng.choice(["ask", "confirm", "tell"], n),
            "reward": rng.integers(-1, 2, size=n),
        }
    )


@cache
def written(n, suffix):
    io.write_table(table(n), path := scratch(f"table{n}.{suffix}"))
    return path


def reading(path, read, *engines):
    others = {f"pandas, {engine}": partial(read, path, engine=engine) for engine in engines}
    return partial(io.read_table, path), {"pandas": partial(read, path)} | others


@row("io.read_table", note="CSV", **ROWS)
def read_csv(n):
    return reading(written(n, "csv"), pd.read_csv, "pyarrow")


@row("io.read_table", note="Parquet", **ROWS)
def read_parquet(n):
    return reading(written(n, "parquet"), pd.read_parquet)


@row("io.read_table", note="JSON Lines", sizes=(1000, 100_000))
def read_json(n):
    return reading(written(n, "jsonl"), partial(pd.read_json, lines=True), "pyarrow")


@row("io.read_table", note="Excel", sizes=(1000, 10_000))
def read_excel(n):
    return reading(written(n, "xlsx"), partial(pd.read_excel, engine="calamine"))


@row("io.write_table", note="CSV", sizes=(1000, 300_000))
def write_csv(n):
    frame, path = table(n), scratch("out.csv")
    return partial(io.write_table, frame, path), {
        "pandas": partial(frame.to_csv, path, index=False)
    }


@row("io.column_kinds", **ROWS, baseline=True)
def column_kinds(n):
    frame = table(n)
    return partial(io.column_kinds, frame, "dialogue"), {"`DataFrame.nunique`": frame.nunique}


@row("kernels.PackedTexts.distinct", **ROWS)
def distinct(n):
    ids = pa.array(table(n)["dialogue"].tolist())
    return packed(ids).distinct, {"PyArrow": ids.dictionary_encode}


@row("kernels.PackedTexts.shapes", "kernels.PackedTexts.survey", **ROWS, baseline=True)
def shapes(n):
    numbers = pa.array(table(n)["confidence"].astype(str).tolist())
    texts, match = packed(numbers), partial(compute.match_substring_regex, numbers, r"^\d\.\d+$")
    return lambda: (texts.shapes(), texts.survey()), {"PyArrow, one pattern": match}


def packed(texts):
    _, offsets, data = texts.buffers()
    return kernels.PackedTexts([(np.frombuffer(offsets, np.int32, len(texts) + 1), data)])
