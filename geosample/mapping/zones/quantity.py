"""What the values of a summary by zone are, in words."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import pandas as pd


@dataclass(frozen=True)
class Quantity:
    """Areas of the `classes` of a target, its totals `per` area, or its means."""

    target: str
    classes: pd.Index | None
    positive: int | None
    per: str | None
    on_points: bool
    legend: Sequence[str] | None

    def name(self, label: Hashable = None) -> str:
        if self.classes is None:
            return f"{'Mean' if self.per is None else 'Total'} {self.target}"
        if self.legend is not None:
            side = "in and outside the range"
            side = side if label is None else self.legend[self.classes.get_loc(label)].lower()
            return f"Points {side}" if self.on_points else f"Area {side} (km²)"
        subject = f"each class of {self.target}" if label is None else f"{self.target} = {label}"
        return f"Points of {subject}" if self.on_points else f"Area of {subject} (km²)"

    def name_with_unit(self, label: Hashable = None) -> str:
        return self.name(label) + ("" if self.per is None else f" (value \u00d7 {self.per})")

    @property
    def unit(self) -> str:
        if self.classes is not None:
            return "points" if self.on_points else "km²"
        times_area = "" if self.per is None else f" \u00d7 {self.per}"
        return f"unit of {self.target}{times_area}"
