"""Bands from anything that GDAL opens."""

import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from itertools import product
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
from pyproj import CRS

from geosample.core.aliases import FilePath
from geosample.core.errors import CRSError, listing, needs_extra, warn
from geosample.domain.bands import Band, Reader, Source
from geosample.domain.grids import Grid, Window
from geosample.files.geotiff import SIGNATURE
from geosample.space.crs import defined_crs

SUFFIXES = {
    *(".tif", ".tiff", ".gtiff", ".vrt", ".img", ".asc", ".bil", ".bsq", ".bip", ".grd"),
    *(".jp2", ".nc", ".rst", ".sdat", ".hgt", ".flt"),
}
_NAME_FIELD = "2"  # GDAL's code for the column of an attribute table that names the classes.
_VALUE_FIELD = "5"


def load_rasterio() -> Any:
    with needs_extra("raster", "Reading rasters"):
        import rasterio
        import rasterio.shutil
    return rasterio


@lru_cache(maxsize=32)
def _parsed_crs(wkt: str) -> CRS | None:
    return defined_crs(CRS.from_wkt(wkt))


def grid_of(label: str, crs: Any, transform: Any, shape: tuple[int, int]) -> Grid:
    known = _parsed_crs(crs.to_wkt(version="WKT2_2019")) if crs else None
    if known is None:
        raise CRSError(
            f"The raster {label} has no CRS, so its cells can't be placed. Fix: give it the one it "
            "is in, with `rio edit-info --crs EPSG:... FILE`, or .rio.write_crs(...) in rioxarray."
        )
    if transform.is_degenerate:
        raise ValueError(f"The raster {label} has cells of no size. Mend its geotransform.")
    return Grid(known, transform, (int(shape[0]), int(shape[1])))


class FileSource(Source):
    """The file is opened anew for each run of reads, so it is never locked between them."""

    def __init__(self, address: str, dataset: Any, label: str) -> None:
        self.address, self.label = address, label
        self.grid = grid_of(label, dataset.crs, dataset.transform, dataset.shape)
        self.block = dataset.block_shapes[0]
        self._driver, self._header = dataset.driver, _header(dataset)
        # GDAL fills the blocks that a sparse file leaves out with its nodata value.
        self._may_be_sparse = dataset.driver == "GTiff" and dataset.nodata is not None
        self._is_masked = has_mask_band(dataset)
        self.is_map = SIGNATURE.items() <= dataset.tags().items()

    def paths(self) -> list[Path]:
        found: dict[Path, None] = {}
        waiting = [self.address]
        while waiting:
            with _opened(waiting.pop()) as dataset:
                files = [Path(file).resolve() for file in dataset.files if Path(file).exists()]
            waiting += [str(file) for file in files if file.suffix == ".vrt" and file not in found]
            found.update(dict.fromkeys(files))
        return list(found)

    @contextmanager
    def reader(self, bands: Sequence[Band]) -> Iterator[Reader]:
        numbers = [band.number for band in bands]
        is_one_type = len({band.dtype for band in bands}) == 1

        def read(window: Window, shape: tuple[int, int] | None = None) -> Any:
            if not shape and self._is_unwritten(dataset, bands, window):
                return None
            options = {"window": tuple((s.start, s.stop) for s in window), "out_shape": shape}
            if is_one_type:
                stored = dataset.read(numbers, **options)
            else:
                stored = [dataset.read(number, **options) for number in numbers]
            hidden = dataset.read_masks(numbers[0], **options) == 0 if self._is_masked else None
            return stored, hidden

        with self._dataset() as dataset:
            yield read

    def written(self, bands: Sequence[Band], windows: list[Window]) -> list[Window]:
        with self._dataset() as dataset:
            return [window for window in windows if not self._is_unwritten(dataset, bands, window)]

    @contextmanager
    def _dataset(self) -> Iterator[Any]:
        with load_rasterio().open(self.address, driver=self._driver) as dataset:
            if _header(dataset) != self._header:
                raise ValueError(f"{self.label} has changed. Open it again with gs.Rasters.")
            try:
                yield dataset
            except load_rasterio().RasterioIOError as error:
                raise OSError(
                    f"{self.label} can't be read, and may be cut short or damaged: "
                    f"{error.__cause__ or error}"
                ) from error

    def _is_unwritten(self, dataset: Any, bands: Sequence[Band], window: Window) -> bool:
        if not self._may_be_sparse:
            return False
        spans = (
            range(side.start // size, (side.stop - 1) // size + 1)
            for side, size in zip(window, self.block, strict=True)
        )
        return not any(
            dataset.get_tag_item(f"BLOCK_OFFSET_{column}_{row}", "TIFF", band.number)
            for row, column in product(*spans)
            for band in bands
        )


def _header(dataset: Any) -> tuple[Any, ...]:
    return (
        *(dataset.shape, dataset.transform, dataset.dtypes, dataset.descriptions),
        *(dataset.scales, dataset.offsets, str(dataset.nodatavals)),
    )


def has_mask_band(dataset: Any) -> bool:
    flags = {flag.name for flag in dataset.mask_flag_enums[0]}
    # GDAL takes the last of four byte bands for alpha unasked. One that has a name is data.
    return "per_dataset" in flags and not ("alpha" in flags and dataset.descriptions[-1])


@contextmanager
def _opened(address: str) -> Iterator[Any]:
    rasterio = load_rasterio()
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
            dataset = rasterio.open(address)
    except rasterio.RasterioIOError as error:
        if "No such file" in str(error):
            raise FileNotFoundError(f"There is no raster at {address}.") from None
        raise ValueError(
            f"{address} can't be opened as a raster: {error} If it holds points or polygons, read "
            "it first, with gpd.read_file."
        ) from None
    with dataset:
        yield dataset


def path_bands(given: FilePath) -> list[Band]:
    """The bands of a file, of each variable in it, or of each raster in a folder."""
    path = Path(given).expanduser()
    if path.is_dir() and not (path / "hdr.adf").exists():  # An Esri grid is itself a folder.
        files = [f for f in path.iterdir() if f.suffix.lower() in SUFFIXES and f.name[0] != "."]
        if not files:
            raise ValueError(f"The folder {given} holds no raster files, such as .tif.")
        bands = [band for file in sorted(files, key=_natural_order) for band in path_bands(file)]
        if maps := maps_among(bands):
            warn(
                f"Left out {listing(maps)} of the folder {given}: a map that geosample made of the "
                "same rows would leak their target. To use it, list it beside the folder."
            )
        return [band for band in bands if band.source.label not in maps]
    # An absolute path still holds in a worker, or after a change of folder.
    return _address_bands(str(path.absolute() if path.exists() else given), path.name, path.stem)


def maps_among(bands: Sequence[Band]) -> list[str]:
    """The files that geosample wrote, if they lie among others."""
    if all(band.source.is_map for band in bands):
        return []
    return list(dict.fromkeys(band.source.label for band in bands if band.source.is_map))


def _natural_order(file: Path) -> list[Any]:
    return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", file.name)]


def _address_bands(address: str, label: str, stem: str) -> list[Band]:
    with _opened(address) as dataset:
        if dataset.count:
            return described_bands(FileSource(address, dataset, label), dataset, stem)
        variables = [name for key, name in dataset.tags(ns="SUBDATASETS").items() if "NAME" in key]
    return [
        band
        for variable in variables
        for band in _address_bands(variable, label, re.split("[:/]", variable)[-1])
    ]


def described_bands(source: Source, dataset: Any, stem: str) -> list[Band]:
    if any("complex" in dtype for dtype in dataset.dtypes):
        raise ValueError(f"{source.label} holds complex numbers. Save their amplitude instead.")
    has_sidecar = dataset.driver != "GTiff" or Path(f"{dataset.name}.aux.xml").exists()
    listed = _listed_classes(dataset) if has_sidecar else {}
    return [
        Band(
            source,
            at + 1,
            dataset.descriptions[at] or numbered(stem, at, dataset.count),
            np.dtype(dataset.dtypes[at]),
            () if dataset.nodatavals[at] is None else (dataset.nodatavals[at],),
            dataset.scales[at],
            dataset.offsets[at],
            listed.get(at + 1) or tagged_classes(dataset.tags(at + 1)),
        )
        for at in range(dataset.count)
    ]


def numbered(stem: str, position: int, n_bands: int) -> str:
    return stem if n_bands == 1 else f"{stem}_{position + 1}"


def tagged_classes(tags: dict[Any, Any]) -> dict[int, str] | None:
    """Class names from tags such as CLASS_3=loam, which live inside a GeoTIFF."""
    found = ((re.fullmatch(r"CLASS_(-?\d+)", str(key)), name) for key, name in tags.items())
    return dict(sorted((int(code[1]), str(name)) for code, name in found if code)) or None


def as_vrt(dataset: Any) -> str:
    rasterio = load_rasterio()
    with rasterio.MemoryFile(ext=".vrt") as memory:
        rasterio.shutil.copy(dataset, memory.name, driver="VRT")
        return memory.read().decode()


def _listed_classes(dataset: Any) -> dict[int, dict[int, str]]:
    """GDAL's category names and attribute tables by band, which rasterio shows only in a VRT."""
    listed = {}
    for band in ElementTree.fromstring(as_vrt(dataset)).findall("VRTRasterBand"):
        names = dict(enumerate(entry.text for entry in band.iterfind("CategoryNames/Category")))
        uses = [usage.text for usage in band.iterfind("*/FieldDefn/Usage")]
        if _NAME_FIELD in uses and _VALUE_FIELD in uses:
            code, name = uses.index(_VALUE_FIELD), uses.index(_NAME_FIELD)
            names = {int(float(row[code].text or 0)): row[name].text for row in band.iter("Row")}
        number = int(band.attrib["band"])
        nodata = dataset.nodatavals[number - 1]
        listed[number] = {code: name for code, name in names.items() if name and code != nodata}
    return listed
