"""The radius and buffer options, as every scheme takes them."""

from geosample.space.sites import Sites
from geosample.space.units import Distance


def parse_margins(
    sites: Sites, **given: Distance | None
) -> tuple[dict[str, float], dict[str, str]]:
    """The radius and buffer that were given, as numbers and as text, once the CRS allows them."""
    margins = {name: distance for name, distance in given.items() if distance is not None}
    if margins:
        sites.check_crs(edge_to_edge=True)
    numbers = {name: sites.unit.parse(name, distance) for name, distance in margins.items()}
    return numbers, {name: sites.unit.show(distance) for name, distance in margins.items()}
