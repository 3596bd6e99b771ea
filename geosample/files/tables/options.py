"""What the user said about how to read a file."""

from collections.abc import Collection, Hashable, Iterable
from dataclasses import dataclass

from geosample.space.coordinates import matching_names


@dataclass(frozen=True)
class ReadOptions:
    crs: str | None = None
    x: str | None = None
    y: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    layer: str | None = None
    missing: Collection[str] | None = None
    categorical: Collection[str] = ()
    bands: Collection[str] = ()  # What else a name among `categorical` may have meant.
    projected: bool = False  # A table's points may come projected, which saves making them twice.
    drop_incomplete: bool = False
    labels: Collection[str] = ()  # Columns of groups, in which 1.1 and 1.10 are two.
    quantities: Collection[str] = ()  # Columns that are numbers even in quotes.
    required: Collection[tuple[str, str]] = ()  # Option and column, which may have no gaps.


def among(columns: Iterable[Hashable], typed: Iterable[str]) -> set[Hashable]:
    """The columns that the user's names could mean."""
    return {found for name in typed for found in matching_names(columns, name)}
