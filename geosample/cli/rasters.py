"""The rasters that a command was given."""

from argparse import Namespace

from geosample.core.arguments import refuse_unused
from geosample.core.errors import listing
from geosample.domain.cells import RasterDomain
from geosample.files.tables.options import among
from geosample.mapping.map_features import refuse_maps
from geosample.raster.raster_files import holds_rasters
from geosample.raster.rasters import Rasters, bands_of
from geosample.space.coordinates import matching_names


def domain_rasters(arguments: Namespace) -> Rasters | None:
    """The rasters that --domain names, if it names any."""
    if "domain" in arguments and holds_rasters(arguments.domain):
        return Rasters(arguments.domain, crs=arguments.raster_crs)
    if "rasters" not in arguments:
        refuse_unused("without rasters", **{"--raster-crs": arguments.raster_crs})
    return None


def open_rasters(arguments: Namespace) -> tuple[Rasters, Rasters]:
    """All the bands, and those to predict from."""
    given = Rasters(
        arguments.rasters, crs=arguments.raster_crs, names=arguments.names, nodata=arguments.nodata
    )
    classes = [str(name) for name in among(given.names, arguments.categorical)]
    given = Rasters(given, categorical=[name for name in classes if name not in given.categorical])

    def found(names: list[str], option: str) -> list[str]:
        spelled = [(matching_names(given.names, name) or [name])[0] for name in names]
        return [band.name for band in bands_of(given, spelled, option)]

    target = among(given.names, [arguments.target] if arguments.target else [])
    named = found(arguments.features or [], "--features")
    if target & set(named):
        raise ValueError(f"--features includes the target, {arguments.target!r}. Take it out.")
    unwanted = target.union(found(arguments.exclude, "--exclude"))
    used = [name for name in given.names if name in (named or given.names) and name not in unwanted]
    if not used:
        raise ValueError(f"No band is left to predict from, of {listing(given.names, 30)}.")
    rasters = Rasters(bands_of(given, used), resample=arguments.resample)  # type: ignore[arg-type]
    if not named:
        refuse_maps(rasters, "--features")
    RasterDomain(rasters, rasters.crs, name="--rasters")  # Refuses layers on different grids.
    return given, rasters
