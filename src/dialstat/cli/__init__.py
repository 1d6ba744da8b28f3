"""The `dialstat` command. Each subcommand's module is imported only when it runs."""

import errno
import io
import os
import sys
import warnings
from collections.abc import Sequence
from functools import cache
from importlib import import_module

from dialstat import OptionError
from dialstat._core.formatting import printable
from dialstat.cli._parser import parser, spelled

__all__ = ["main"]

_EXTRAS = {"pyarrow": "cli", "python_calamine": "cli", "xlsxwriter": "cli", "matplotlib": "plot"}
_EXTRAS |= dict.fromkeys(["huggingface_hub", "onnxruntime", "tokenizers"], "embeddings")


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line, and return its exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # For a file or a pipe Windows would take its code page, which lacks most characters.
        encoding = None if sys.stdout.isatty() else "utf-8"
        sys.stdout.reconfigure(encoding=encoding, errors="backslashreplace")
    try:
        args = parser().parse_args(argv)
        module, function = args.run
        once = cache(_tell)
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: once(f"warning: {message}")
            getattr(import_module(f"dialstat.cli.{module}"), function)(args)
        sys.stdout.flush()
    except KeyboardInterrupt:
        return 130
    except ModuleNotFoundError as error:
        package = str(error.name).partition(".")[0]
        if package not in _EXTRAS:
            raise
        _tell(f"error: this needs {package}: pip install 'dialstat[{_EXTRAS[package]}]'")
    except OSError as error:
        if _is_closed_pipe(error):
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # for the flush at exit
            return 141
        _tell(f"error: {error.filename}: {error.strerror}" if error.filename else f"error: {error}")
    except OptionError as error:
        _tell(f"error: {error.message(spelled)}")
    except (ValueError, MemoryError) as error:
        _tell(f"error: {str(error) or 'out of memory'}")
    else:
        return 0
    return 1


def _is_closed_pipe(error: OSError) -> bool:
    """Windows calls that an invalid argument, as it does much else, so a second write must tell."""
    if error.errno == errno.EINVAL and error.filename is None:
        try:
            print(flush=True)
        except OSError:
            return True
    return isinstance(error, BrokenPipeError)


def _tell(message: str) -> None:
    print(f"dialstat: {printable(message)}", file=sys.stderr)
