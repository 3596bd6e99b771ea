"""The layers of a geosample map that guide a design, also after it was saved to a file."""

from collections.abc import Collection, Hashable, Iterable

from geosample.mapping.layered import Layered

PREDICTION = "prediction"
ERROR = "expected_error"


def default_layer(names: Collection[Hashable]) -> str | None:
    """The layer that is the map itself, in a map or in a map of change."""
    return next((name for name in (PREDICTION, "change") if name in names), None)


def helper_layers(names: Iterable[Hashable], mapped: Hashable) -> list[Hashable]:
    """The layers that tell where a map is uncertain: its error, or else its probabilities."""
    others = [name for name in names if name != mapped]
    return [ERROR] if ERROR in others else [n for n in others if str(n).startswith("prob_")]


def is_on_points(mapped: Layered) -> bool:
    return mapped._surface.noun == "point"
