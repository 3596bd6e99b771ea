"""The command line: arguments in, library calls, files out."""

import io
import os
import sys
import warnings
from argparse import Namespace
from collections.abc import Sequence

from geosample.cli.parser import COMMANDS, build_parser
from geosample.cli.schemes import SCHEME_OPTIONS, flag
from geosample.core.arguments import resolve_seed
from geosample.core.errors import COMMAND_OPTIONS
from geosample.core.signals import fatal_signals, handling

_RENAMED_ARGUMENTS = {"random_state": "--seed", "n_jobs": "--jobs", "trusted": "--trust"}


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command. A failure prints one line on standard error and gives exit status 1."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A run must survive unprintable characters, and a pipe that closes early, as with `head`.
        sys.stdout.reconfigure(errors="backslashreplace", write_through=False)
    try:
        arguments = build_parser().parse_args(argv)
        options = {name: flag(name) for name in [*vars(arguments), *SCHEME_OPTIONS]}
        COMMAND_OPTIONS.update(options | _RENAMED_ARGUMENTS)
        return _run(arguments)
    finally:
        COMMAND_OPTIONS.clear()
        try:
            print(end="", flush=True)
        except OSError:  # On Windows, a closed pipe is an "invalid argument".
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _run(arguments: Namespace) -> int:
    with warnings.catch_warnings():
        warnings.simplefilter("default", UserWarning)
        warnings.showwarning = lambda message, *_, **__: _print_problem("warning", str(message))
        try:
            if "seed" in arguments:
                arguments.seed = resolve_seed(arguments.seed)
            with handling(fatal_signals(), lambda number, _: sys.exit(128 + number)):
                COMMANDS[arguments.command].run(arguments)
        except KeyboardInterrupt:
            return 130
        except BrokenPipeError:
            return 141
        except Exception as error:
            _print_problem("error", str(error) or type(error).__name__)
            return 1
    return 0


def _print_problem(kind: str, message: str) -> None:
    print(f"geosample: {kind}:", *map(str.strip, message.splitlines()), file=sys.stderr)
