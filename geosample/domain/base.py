"""The interface that all kinds of domain share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from geosample.core.arguments import whole_number
from geosample.core.arrays import Array

_DEFAULT_POINTS = 1_000
MAX_POINTS = 1_000_000


@dataclass(frozen=True)
class MissingData:
    """The number of locations where only some `bands` are missing, and the fill values found."""

    count: int = 0
    bands: frozenset[str] = frozenset()
    fills: frozenset[tuple[str, float]] = frozenset()

    def __add__(self, other: "MissingData") -> "MissingData":
        return MissingData(
            self.count + other.count, self.bands | other.bands, self.fills | other.fills
        )


@dataclass
class Chunk:
    """A batch of a domain's valid locations, with their features in `table`.

    `positions` are relative to the part that was read. `areas` are relative ground areas, or None
    if they are equal throughout the domain. `missing` describes the locations that were left out
    although they have some features.
    """

    table: pd.DataFrame
    positions: Array
    locate: Callable[[], Array]
    areas: Array | None = None
    missing: MissingData = field(default_factory=MissingData)

    def __len__(self) -> int:
        return len(self.positions)

    @cached_property
    def xy(self) -> Array:
        """Coordinates in the CRS of the data, computed on first use."""
        return self.locate()


class Domain(ABC):
    """Locations with the requested features. It can be pickled, and its parts read in parallel."""

    noun = "point"

    @property
    def places(self) -> "Domain":
        """The underlying domain, if this one only adds features to it. Otherwise, itself."""
        return self

    @abstractmethod
    def parts(self) -> Sequence[Any]:
        """Keys for `read` that together cover the domain exactly once."""

    @abstractmethod
    def read(self, part: Any) -> Chunk: ...

    def pieces(self, part: Any, size: int) -> Iterator[Chunk]:
        """Like `read`, but splits a large part into chunks of at most about `size` locations."""
        yield self.read(part)

    @abstractmethod
    def sample(self, n: int, rng: np.random.Generator) -> Chunk:
        """`n` locations, uniform by ground area, or all locations if there are fewer."""

    def matching_points(self, n_points: int | None) -> Array:
        """The coordinates that represent the domain in distance matching (NNDM and kNNDM)."""
        n = whole_number(
            "n_points", _DEFAULT_POINTS if n_points is None else n_points, 1, MAX_POINTS
        )
        return self.sample(n, np.random.default_rng(0)).xy
