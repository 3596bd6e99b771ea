"""Parsing of the radius and buffer options, which all schemes share."""

from geosample.space.sites import Sites
from geosample.space.units import Distance


def parse_margins(
    sites: Sites, **given: Distance | None
) -> tuple[dict[str, float], dict[str, str]]:
    """Check the CRS, and return the given radius and buffer as numbers and as text."""
    margins = {name: distance for name, distance in given.items() if distance is not None}
    if margins:
        sites.check_crs(edge_to_edge=True)
    numbers = {name: sites.unit.parse(name, distance) for name, distance in margins.items()}
    return numbers, {name: sites.unit.show(distance) for name, distance in margins.items()}
