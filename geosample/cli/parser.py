"""The argument parser, assembled from the commands."""

import argparse
import re
from difflib import get_close_matches
from typing import Any, NoReturn

import geosample as gs
from geosample.cli.commands import assess, evaluate, folds, predict, sample
from geosample.cli.commands import map as map_command

COMMANDS = {"folds": folds, "evaluate": evaluate, "map": map_command, "predict": predict}
COMMANDS |= {"sample": sample, "assess": assess}


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self._negative_number_matcher = re.compile(r"-\.?\d")  # -3.4e38 is a value, not an option.

    def parse_known_args(self, *given: Any, **options: Any) -> Any:
        """Let each command reject unknown options itself, so that the error points to its help."""
        arguments, unknown = super().parse_known_args(*given, **options)
        if unknown:
            near = get_close_matches(unknown[0].partition("=")[0], self._option_string_actions, 1)
            hint = f" (did you mean {near[0]}?)" if near and unknown[0].startswith("-") else ""
            self.error(f"unrecognized arguments: {' '.join(unknown)}{hint}")
        return arguments, unknown

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"geosample: error: {message}. See '{self.prog} --help'.\n")


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="geosample", description="Spatial cross-validation and mapping.")
    parser.add_argument("--version", action="version", version=gs.__version__)
    subparsers = parser.add_subparsers(dest="command", required=True)
    for name, command in COMMANDS.items():
        subparser = subparsers.add_parser(
            name,
            help=command.SUMMARY,
            description=command.SUMMARY,
            usage=f"%(prog)s {command.USAGE} [options]",
            epilog=f"example:\n  geosample {name} {command.EXAMPLE}",
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        command.add_arguments(subparser)
        subparser.add_argument("--overwrite", action="store_true", help="replace existing results")
    return parser
