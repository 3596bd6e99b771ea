"""The layers of a geosample map that guide a design, also after it was saved to a file."""

from collections.abc import Hashable, Iterable

from geosample.domain.points import PointDomain
from geosample.mapping.map import Map

PREDICTION = "prediction"
ERROR = "expected_error"


def helper_layers(names: Iterable[Hashable], mapped: Hashable) -> list[Hashable]:
    """The layers that tell where a map is uncertain: its error, or else its probabilities."""
    others = [name for name in names if name != mapped]
    return [ERROR] if ERROR in others else [n for n in others if str(n).startswith("prob_")]


def is_on_points(mapped: Map) -> bool:
    return isinstance(mapped._domain.places, PointDomain)
