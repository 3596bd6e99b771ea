"""What every kind of domain can do."""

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
    """How many places lack some `bands`, but not all; and the fill values met, with their bands."""

    count: int = 0
    bands: frozenset[str] = frozenset()
    fills: frozenset[tuple[str, float]] = frozenset()

    def __add__(self, other: "MissingData") -> "MissingData":
        return MissingData(
            self.count + other.count, self.bands | other.bands, self.fills | other.fills
        )


@dataclass
class Chunk:
    """Some places of a domain that have data.

    `positions` places them within the part they were read from. `areas` is the ground that each
    stands for, or None if that is the same all over the domain. `missing` are the places left out
    though they have some features.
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
        """Coordinates in the CRS of the data, found only if needed."""
        return self.locate()


class Domain(ABC):
    """Places with the features it was opened for. It pickles, and parts are read independently."""

    noun = "point"
    n_classes = 0  # Of the model that it is read for, which may hold a probability of each.

    @property
    def places(self) -> "Domain":
        """The domain itself, or the one that it adds features to."""
        return self

    @abstractmethod
    def parts(self) -> Sequence[Any]:
        """Small keys that `read` takes, which together cover the domain once."""

    @abstractmethod
    def read(self, part: Any) -> Chunk: ...

    def pieces(self, part: Any, size: int) -> Iterator[Chunk]:
        """As `read`, in chunks of about `size` places or fewer, where a part may hold more."""
        yield self.read(part)

    @abstractmethod
    def sample(self, n: int, rng: np.random.Generator) -> Chunk:
        """`n` places that are even by ground area, or all of a domain that has fewer."""

    def matching_points(self, n_points: int | None) -> Array:
        """The coordinates that stand for the domain when distances are matched."""
        n = whole_number(
            "n_points", _DEFAULT_POINTS if n_points is None else n_points, 1, MAX_POINTS
        )
        return self.sample(n, np.random.default_rng(0)).xy
