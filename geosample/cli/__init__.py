"""The command line: arguments in, library calls, files out."""

import io
import re
import sys
import warnings
from collections.abc import Sequence
from typing import Any

from geosample.cli.commands import run_evaluate, run_folds
from geosample.cli.parser import SCHEME_OPTIONS, build_parser, flag

_KEYWORDS = "|".join(name for name in [*SCHEME_OPTIONS, "pos_label"] if "_" in name)
# The library's messages name its keywords; here the same things are options.
_AS_OPTIONS: dict[str, Any] = {
    rf"\b({_KEYWORDS})\b=?": (lambda found: flag(found[1]) + " " * found[0].endswith("=")),
    r"--n-splits None": "--n-splits each",
    r"with x and y": "with --x and --y",
    r"the (decimal|encoding) option": r"--\1",
    r"ask to overwrite it": "add --overwrite",
    r"Fix, if they are lon/lat: .*": "If they are lon/lat, give --crs 4326.",
}


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command. Any failure is one line on standard error, and exit status 1."""
    arguments = build_parser().parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A place name must not stop a run.
    with warnings.catch_warnings():
        warnings.simplefilter("default", UserWarning)
        warnings.showwarning = _warn
        try:
            (run_folds if arguments.command == "folds" else run_evaluate)(arguments)
        except KeyboardInterrupt:
            return 130
        except Exception as error:
            _report("error", str(error) or type(error).__name__)
            return 1
    return 0


def _warn(message: Any, *_: Any, **__: Any) -> None:
    _report("warning", str(message))


def _report(kind: str, message: str) -> None:
    message = " ".join(message.split())
    for pattern, option in _AS_OPTIONS.items():
        message = re.sub(pattern, option, message)
    print(f"geosample: {kind}: {message}", file=sys.stderr)
