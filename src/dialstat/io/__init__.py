"""Files: tables, transcripts and saved models. Reading the first two needs the `cli` extra."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from dialstat._core.kinds import column_kinds
from dialstat.io._saved import load, save
from dialstat.io._writer import write_table

if TYPE_CHECKING:
    from dialstat.io._exchange_parts import ExchangePart, exchange_parts
    from dialstat.io._table import TextTable, read_table
    from dialstat.io._transcripts import ExchangeTable, read_transcripts

__all__ = [
    "ExchangePart",
    "ExchangeTable",
    "TextTable",
    "column_kinds",
    "exchange_parts",
    "load",
    "read_table",
    "read_transcripts",
    "save",
    "write_table",
]


def __getattr__(name: str) -> Any:
    for module in ("_table", "_transcripts", "_exchange_parts") if name in __all__ else ():
        if found := getattr(import_module(f"dialstat.io.{module}"), name, None):
            return found
    raise AttributeError(f"module 'dialstat.io' has no attribute {name!r}")
