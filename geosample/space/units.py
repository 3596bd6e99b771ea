"""Distances as users write them, converted to and from the unit of a CRS."""

import math
import re
from dataclasses import dataclass
from numbers import Real
from typing import TypeAlias

import numpy as np

from geosample.core.errors import argument
from geosample.space.measured import Measured

Distance: TypeAlias = float | str

FOOT = 0.3048
_MAX_DISTANCE = 1e100  # Its square still fits a float.
_METRES_IN = {
    **dict.fromkeys(["m", "metre", "metres", "meter", "meters"], 1.0),
    **dict.fromkeys(["km", "kilometre", "kilometres", "kilometer", "kilometers"], 1000.0),
    **dict.fromkeys(["mi", "mile", "miles"], 1609.344),
    **dict.fromkeys(["ft", "foot", "feet"], FOOT),
    **dict.fromkeys(["yd", "yard", "yards"], 0.9144),
    "cm": 0.01,
    "mm": 0.001,
    "nmi": 1852.0,
}
_WRITTEN = re.compile(r"([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)\s*([a-z]*)")


@dataclass(frozen=True)
class Unit:
    """A unit of length: its name and its size in metres."""

    name: str = "m"
    metres: float = 1.0

    @classmethod
    def sized(cls, name: str, metres: float) -> "Unit":
        # Survey feet differ from the international foot by parts in a million.
        if math.isclose(metres, FOOT, rel_tol=1e-4):
            return cls("ft", metres)
        return cls({1.0: "m", 1000.0: "km"}.get(metres, name), metres)

    def parse(self, name: str, distance: Distance, *, positive: bool = False) -> float:
        """Convert `distance` to a number in this unit.

        >>> Unit().parse("buffer", "2 mi")
        3218.688
        """
        value = math.nan
        if isinstance(distance, str):
            written = _WRITTEN.fullmatch(distance.strip().lower())
            if written and (not written[2] or written[2] in _METRES_IN):
                metres = _METRES_IN.get(written[2], self.metres)
                own_foot = metres == FOOT and self.name == "ft"
                value = float(written[1]) * (1.0 if own_foot else metres / self.metres)
        elif isinstance(distance, Measured):
            value = float(distance) * (distance.metres_per_unit / self.metres)
        elif isinstance(distance, Real) and not isinstance(distance, bool):
            value = float(distance)
        if not 0 <= value < _MAX_DISTANCE or (positive and value == 0):
            allowed = "above zero" if positive else "of zero or more"
            raise ValueError(
                f"{argument(name)} must be a distance {allowed}: "
                f"a number in the CRS's unit ({self.name}), or text such as '10 km', '500 m', "
                f"'2 mi' or '300 ft'; got {distance!r}."
            )
        return value

    def measured(self, value: float) -> Measured:
        return Measured(value, self.metres)

    def show(self, distance: Distance) -> str:
        """Format `distance` with a unit. Text that already has a unit is kept as written.

        >>> Unit().show(12500), Unit().show("2 mi")
        ('12.5 km', '2 mi')
        """
        if isinstance(distance, str) and distance.strip()[-1].isalpha():
            return distance.strip()
        value, name = self.parse("distance", distance), self.name
        if name == "m" and value >= 1000:
            value, name = value / 1000, "km"
        if value >= 1e10:
            return f"{value:.3g} {name}"
        if name == "ft" and value * self.metres >= 1000:
            return f"{value:,.0f} ft ({Unit().show(value * self.metres)})"
        if value >= 1000:
            return f"{value:,.0f} {name}"
        return f"{np.format_float_positional(value, 4, fractional=False, trim='-')} {name}"
