"""The command line: arguments in, library calls, files out."""

import io
import os
import re
import sys
import warnings
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from geosample.cli.commands import COMMANDS
from geosample.cli.parser import build_parser
from geosample.cli.schemes import SCHEME_OPTIONS, flag
from geosample.core.arguments import resolve_seed
from geosample.core.signals import fatal_signals, handling

_KEYWORDS = "|".join(name for name in [*SCHEME_OPTIONS, "pos_label"] if "_" in name)
# The library's messages name its keywords; here the same things are options.
_AS_OPTIONS: dict[str, Any] = {
    rf"\b({_KEYWORDS})\b=?": (lambda found: flag(found[1]) + " " * found[0].endswith("=")),
    r"--n-splits None": "--n-splits each",
    r"with x and y": "with --x and --y",
    r"the decimal option": "--decimal",
    r"as a plain decimal number": "as a plain number, or name words for a gap with --missing",
    r"pass overwrite=True": "add --overwrite",
    r"gs\.Rasters\(\.\.\., (names|resample)=[^)]*\)( or a dict of name to file)?": (
        lambda found: flag(found[1])
    ),
    r"gs\.Rasters\(\.\.\., crs=[^)]*\)": "--raster-crs",
    r"gs\.Rasters\(\.\.\., nodata=np\.nan\)": "--nodata nan",
    r"Fix, if they are lon/lat: (?s:.*)": "If they are lon/lat, give --crs 4326.",
}


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command. Any failure is one line on standard error, and exit status 1."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Neither a place name nor a reader that leaves early, as head does, may stop a run.
        sys.stdout.reconfigure(errors="backslashreplace", write_through=False)
    try:
        return _run(build_parser().parse_args(argv))
    finally:
        try:
            print(end="", flush=True)
        except OSError:  # On Windows, a closed pipe is an "invalid argument".
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _run(arguments: Namespace) -> int:
    paths = [value for value in vars(arguments).values() if isinstance(value, Path)]
    paths += map(Path, [*getattr(arguments, "rasters", ()), getattr(arguments, "domain", "")])
    with warnings.catch_warnings():
        warnings.simplefilter("default", UserWarning)
        warnings.showwarning = lambda message, *_, **__: _report("warning", str(message), paths)
        try:
            arguments.seed = resolve_seed(arguments.seed)
            with handling(fatal_signals(), lambda number, _: sys.exit(128 + number)):
                COMMANDS[arguments.command](arguments)
        except KeyboardInterrupt:
            return 130
        except BrokenPipeError:
            return 141
        except Exception as error:
            _report("error", str(error) or type(error).__name__, paths)
            return 1
    return 0


def _report(kind: str, message: str, paths: list[Path]) -> None:
    """One line in the words of the command line, but with files and quoted names untouched."""
    files = [re.escape(name) for path in paths if path.name for name in (str(path), path.name)]
    verbatim = "|".join([*files, "'[^']*'", '"[^"]*"'])
    rules = {**_AS_OPTIONS, r"\s+": " "}
    for pattern, option in rules.items():
        kept = [found.span() for found in re.finditer(rf"(?<!\w)(?:{verbatim})(?!\w)", message)]
        for found in reversed(list(re.finditer(pattern, message))):
            if not any(start <= found.start() and found.end() <= end for start, end in kept):
                new = option(found) if callable(option) else option
                message = message[: found.start()] + new + message[found.end() :]
    print(f"geosample: {kind}: {' '.join(message.strip().splitlines())}", file=sys.stderr)
