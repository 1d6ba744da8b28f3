"""Files: tables, transcripts and saved models. Reading the first two needs the `cli` extra."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from dialstat._core.kinds import column_kinds
from dialstat.io.saved._archive import load, save
from dialstat.io.tables._write import write_table

if TYPE_CHECKING:
    from dialstat.io.quality_files._rated import RatedExchanges, read_rated
    from dialstat.io.quality_files._unrated import RatedPart, rate_file
    from dialstat.io.tables._read import TextTable, read_table
    from dialstat.io.transcripts._exchange_parts import ExchangePart, exchange_parts
    from dialstat.io.transcripts._read import ExchangeTable, read_transcripts

__all__ = [
    "ExchangePart",
    "ExchangeTable",
    "RatedExchanges",
    "RatedPart",
    "TextTable",
    "column_kinds",
    "exchange_parts",
    "load",
    "rate_file",
    "read_rated",
    "read_table",
    "read_transcripts",
    "save",
    "write_table",
]
_NEED_ARROW = (
    "dialstat.io.tables._read",
    "dialstat.io.transcripts._read",
    "dialstat.io.transcripts._exchange_parts",
    "dialstat.io.quality_files._rated",
    "dialstat.io.quality_files._unrated",
)


def __getattr__(name: str) -> Any:
    for module in _NEED_ARROW if name in __all__ else ():
        if found := getattr(import_module(module), name, None):
            return found
    raise AttributeError(f"module 'dialstat.io' has no attribute {name!r}")
