"""Files: the format that a name says, and writing that leaves no half-made file."""

import errno
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

FOLDERS = "folder_keys"  # the key in a table's `attrs`: the columns that folders sorted it by
_COMPRESSIONS = (".gz", ".bz2", ".xz", ".zst", ".zip")
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_FORMATS = {
    "csv": (".csv", ".txt", ".dat", ""),
    "tsv": (".tsv", ".tab"),
    "json": (".json",),
    "jsonl": (".jsonl", ".ndjson"),
    "parquet": (".parquet", ".pq", ".parq"),
    "workbook": (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"),
}


def table_format(path: str | os.PathLike[str]) -> str | None:
    """The format that a name ends in, before any compression."""
    name = Path(str(path).lower())
    suffix = Path(name.stem).suffix if name.suffix in _COMPRESSIONS else name.suffix
    return next((form for form, suffixes in _FORMATS.items() if suffix in suffixes), None)


def output_format(path: str | os.PathLike[str]) -> str:
    """As `table_format`, for the names that a table can be written under."""
    form, suffix = table_format(path), Path(path).suffix.lower()
    other = form in ("parquet", "workbook") and suffix not in (".xlsx", *_FORMATS["parquet"])
    if not form or suffix in (".zst", ".zip") or other:
        raise ValueError(
            f"cannot write a table as {path}: end its name in .csv, .tsv, .jsonl or .json "
            "(then .gz, to compress it), or in .parquet or .xlsx"
        )
    return form


@contextmanager
def atomic(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a path to write to, which takes the place of `path` only if all goes well."""
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: there is no folder {target.parent}")
    if target.exists() and not target.is_file():
        raise ValueError(f"cannot write {path}: it exists and is not an ordinary file")
    draft = target.with_name(f".{secrets.token_hex(6)}{target.suffix}")
    try:
        draft.touch(exist_ok=False)
        if target.exists():
            shutil.copymode(target, draft)
        yield draft
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        draft.replace(target)
    except OSError as error:
        if error.errno in _NO_ROOM or error.filename == str(draft):
            raise OSError(error.errno, os.strerror(error.errno or 0), str(path)) from None
        raise
    finally:
        draft.unlink(missing_ok=True)
