"""The package's exceptions, and helpers for writing error messages."""

import traceback
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from inspect import currentframe
from itertools import islice
from pathlib import Path
from typing import Any

from geosample.core.arrays import Array


class CRSError(ValueError):
    """The coordinate reference system does not give accurate distances for the data.

    See Also
    --------
    project : Reproject data to a CRS that passes the check.

    Examples
    --------
    >>> sites = gs.from_xy({"lon": [-122.3, -120.5], "lat": [47.6, 46.6]}, crs=4326)
    >>> gs.spatial_block_cv(sites, n_splits=2)
    Traceback (most recent call last):
    geosample.core.errors.CRSError: ... Fix: data = gs.project(data)
    """


class FoldError(ValueError):
    """The folds cannot be built, fitted or matched to the given rows.

    See Also
    --------
    Folds : The result of every resampling scheme.
    CRSError : Raised when the CRS is the cause.

    Examples
    --------
    >>> gs.vfold_cv(gs.datasets.make_landscape().sample(3), n_splits=5)
    Traceback (most recent call last):
    geosample.core.errors.FoldError: 5 folds need at least 5 rows, but the data has 3...
    """


def listing(values: Iterable[object], limit: int = 5) -> str:
    """The first few values, for a message."""
    first = list(islice(values, limit + 1))
    shown = [repr(str(value)) if isinstance(value, str) else str(value) for value in first[:limit]]
    return ", ".join(shown) + (", ..." if len(first) > limit else "")


def labels_of(index: Any) -> str:
    """The first labels of some rows, as in "index 3, 8" or "line 12"."""
    return f"{index.name or 'index'} {listing(index)}"


def count(number: int, noun: str) -> str:
    """A number with its noun: "1 row", "1,200 rows"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Issue a warning that points at the user's code, however deep the call stack is."""
    package = Path(__file__).parents[1]
    files = (Path(frame.f_code.co_filename) for frame, _ in traceback.walk_stack(currentframe()))
    level = next((n for n, file in enumerate(files, 1) if package not in file.parents), 1)
    warnings.warn(message, category, stacklevel=level)


@contextmanager
def needs_extra(extra: str, feature: str) -> Iterator[None]:
    """Turn a failed import into an error that gives the install command."""
    try:
        yield
    except ImportError as error:
        raise ImportError(
            f"{feature} needs the package {error.name}. In geosample's source folder, run: "
            f'pip install ".[{extra}]"'
        ) from error


def refuse_rows(
    bad: Array,
    index: Any,
    problem: str,
    fix: str = "Drop or correct them",
    error: type[ValueError] = ValueError,
) -> None:
    """Raise if any row is `bad`, listing the first ones by their index labels."""
    if bad.any():
        raise error(
            f"{problem} in {count(int(bad.sum()), 'row')} ({labels_of(index[bad])}). {fix}."
        )


def in_prose(items: Iterable[object], limit: int = 20) -> str:
    """The items as "a, b and c"."""
    *first, last = words = [str(item) for item in items]
    if len(words) > limit:
        first, last = words[:limit], f"{len(words) - limit:,} more"
    return f"{', '.join(first)} and {last}" if first else last


# The option for each argument, such as {"n_splits": "--n-splits"}, while a command runs.
COMMAND_OPTIONS: dict[str, str] = {}


def argument(name: str, value: object = ..., *, python: str | None = None) -> str:
    """An argument as the user writes it: "n_splits=4" in Python, "--n-splits 4" in a command.

    `python` replaces the Python form, for an argument of another function.
    """
    if option := COMMAND_OPTIONS.get(name):
        return option if value is ... or value is True else f"{option} {value}"
    return python or (name if value is ... else f"{name}={value!r}")
