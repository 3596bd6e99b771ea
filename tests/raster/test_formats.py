"""NetCDF against netCDF4, text grids, archives, attribute tables and tiles."""

import struct
import warnings
import zipfile
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pyogrio
import pytest
import rasterio
import rasterio.shutil
import rioxarray
import xarray
from numpy.testing import assert_allclose, assert_array_equal
from rasterio import Affine
from sklearn.linear_model import LinearRegression

import geosample as gs
from tests.raster.rasters import NINE, all_cells, at, domain_of, row_of, write

with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # Of NumPy's version.
    import netCDF4

pytestmark = pytest.mark.filterwarnings(
    "ignore:Use `@` matmul",
    "ignore:NaN was given",
    "ignore:.*multiple fill values",
    "ignore:.*valid_range not used",
)
LON, LAT = np.arange(6) + 190.5, np.arange(4) + 50.5
NAMES = {11: "water", 42: "forest", 81: "pasture"}
CODES = np.array([list(NAMES)], "uint8")


def netcdf(order=("lat", "lon"), lat=LAT, fill=-5, **attributes):
    with netCDF4.Dataset("c.nc", "w") as file:
        axes = {"lat": ("degrees_north", lat), "lon": ("degrees_east", LON)}
        for name, (units, values) in (axes | {"time": ("days since 2000-01-01", [0])}).items():
            file.createDimension(name, len(values))
            axis = file.createVariable(name, "f8", (name,))
            axis.units, axis[:] = units, values
        file.createDimension("ends", 2)
        for name in ("time", "lat"):
            file.createVariable(f"{name}_bnds", "f8", (name, "ends"))[:] = 0
            file[name].bounds = f"{name}_bnds"
        heat = file.createVariable("heat", "i2", ("time", *order), fill_value=fill)
        heat[:] = np.arange(-5, 19).reshape(heat.shape)
        heat.setncatts(attributes)
    with netCDF4.Dataset("c.nc") as file:
        values = file["heat"][0].astype(float).filled(np.nan)
    return values if order[0] == "lat" else values.T


@pytest.mark.parametrize("order", [("lat", "lon"), ("lon", "lat")])
@pytest.mark.parametrize(
    "attributes",
    [
        {},
        {"missing_value": np.int16(3)},
        {"missing_value": np.int16([3, 4]), "fill": None},
        {"valid_range": np.int16([0, 15]), "scale_factor": 0.1, "add_offset": 273.15},
        {"valid_min": np.int16(2), "scale_factor": np.float32(-0.5)},
        {"valid_range": np.float32([185.16, 331.16]), "add_offset": 280.0},
    ],
)
def test_netcdf_equals_netcdf4(order, attributes):
    expected = netcdf(order, **attributes)
    places = at(*[(lon - 360, lat) for lat in LAT for lon in LON], crs=4326)
    with (
        xarray.open_dataset("c.nc") as decoded,
        xarray.open_dataset("c.nc", mask_and_scale=False) as stored,
    ):
        for form in ("c.nc", decoded, stored, decoded["heat"].chunk()):
            assert gs.Rasters(form).names == ["heat"]
            assert_allclose(gs.extract(places, form)["heat"], expected.ravel(), rtol=1e-6)
    plots = gs.extract(places, "c.nc").dropna().eval("y = heat")
    study = {"target": "y", "layers": "prediction", "out": "m.tif"}
    gs.predict_map(LinearRegression(), plots, "c.nc", **study)
    assert_allclose(gs.extract(places, "m.tif")["prediction"], expected.ravel(), atol=1e-4)


def test_netcdf_flags_are_classes_and_uneven_axes_are_refused():
    netcdf(flag_values=np.int16([-4, -3]), flag_meanings="ice rock")
    assert gs.extract(at((191.5, 50.5), crs=4326), "c.nc")["heat"][0] == "ice"
    netcdf(lat=[50.5, 51, 53, 53.5])
    with pytest.raises(ValueError, match="evenly spaced"):
        gs.Rasters("c.nc")


def ascii_grid(row, name="g.asc"):
    header = "ncols 3\nnrows 1\nxllcorner 0\nyllcorner 20\ncellsize 10\nNODATA_value -1"
    Path(name).write_text(f"{header}\n{row}\n")
    return name


@pytest.mark.parametrize("row", ["nan 0 -1", "NaN 0.0 -1"])
def test_an_ascii_grid_takes_a_crs_and_has_gaps(row):
    with pytest.raises(gs.CRSError, match=r"gs\.Rasters\(\.\.\., crs="):
        gs.Rasters(ascii_grid(row))
    assert_array_equal(row_of(gs.Rasters("g.asc", crs=32633), 3).ravel(), [np.nan, 0, np.nan])


@pytest.mark.parametrize("word", ["NA", "-nan"])
def test_a_word_that_gdal_reads_as_zero_is_refused(word):
    with pytest.raises(ValueError, match=f"contains '{word}'"):
        row_of(gs.Rasters(ascii_grid(f"1 {word} 2"), crs=32633), 3)


def test_a_crs_that_cannot_be_right_is_refused():
    with pytest.raises(gs.CRSError, match="already in EPSG:32633"):
        gs.Rasters(write(), crs=4326)
    with pytest.raises(gs.CRSError, match="not a valid latitude"):
        gs.Rasters(write(transform=Affine(10, 0, 5e5, 0, -10, 5e6), crs=None), crs=4326)


def table(fields, rows, attributes=""):
    text = "".join(
        f'<FieldDefn index="{at}"><Name>{name}</Name><Type>{kind}</Type><Usage>{use}</Usage>'
        "</FieldDefn>"
        for at, (name, kind, use) in enumerate(fields)
    )
    for number, row in enumerate(rows):
        text += f'<Row index="{number}">{"".join(f"<F>{value}</F>" for value in row)}</Row>'
    return f"<GDALRasterAttributeTable {attributes}>{text}</GDALRasterAttributeTable>"


def with_sidecar(text):
    sidecar = f'<PAMDataset><PAMRasterBand band="1">{text}</PAMRasterBand></PAMDataset>'
    Path(write(values=CODES) + ".aux.xml").write_text(sidecar)


def classes(rasters):
    return gs.extract(at((5, 25), (15, 25), (25, 25)), rasters)["g"].tolist()


def zipped():
    with zipfile.ZipFile("all.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for file in Path().glob("g.*"):
            archive.write(file)
    return [
        "all.zip",
        "zip://./all.zip!g.tif",
        f"/vsizip/{Path('all.zip').resolve().as_posix()}/g.tif",
    ]


GENERIC = table(
    [("Colour", 2, 0), ("Count", 0, 0), ("VALUE", 0, 0), ("Cover", 2, 0)],
    [("#00ff00", 1, *pair) for pair in NAMES.items()],
)


@pytest.mark.parametrize(
    "text",
    [
        GENERIC,
        table(
            [("OID", 0, 0), ("DN", 0, 0), ("n", 2, 0)], [(c + 1, c, n) for c, n in NAMES.items()]
        ),
        table([("Value", 2, 0), ("n", 2, 0)], NAMES.items()),
        table([("n", 2, 2), ("h", 0, 1)], [[NAMES.get(code, ""), 99 - code] for code in range(82)]),
        table([("n", 2, 2)], [[NAMES.get(code, "")] for code in range(82)]),
        table([("n", 2, 0)], [[NAMES.get(c, "")] for c in range(5, 82)], 'Row0Min="5" BinSize="1"'),
        table([("a", 1, 3), ("b", 1, 4), ("n", 2, 2)], [(c, c, n) for c, n in NAMES.items()]),
    ],
)
def test_an_attribute_table_names_classes(text):
    with_sidecar(text)
    for form in ["g.tif", *zipped()]:
        assert classes(form) == list(NAMES.values())


@pytest.mark.parametrize(
    "text",
    [
        table([("Value", 0, 5), ("Count", 0, 1)], [(code, 1) for code in NAMES]),
        table([("a", 0, 3), ("b", 0, 4), ("n", 2, 2)], [(0, 50, "low"), (50, 99, "high")]),
    ],
)
def test_a_histogram_or_named_ranges_leave_a_quantity(text):
    with_sidecar(text)
    assert gs.Rasters("g.tif").categorical == []


def test_the_table_that_arcgis_writes():
    rows = pd.DataFrame({"Value": list(NAMES), "Count": 1, "Cover": list(NAMES.values())})
    pyogrio.write_dataframe(rows, write(values=CODES) + ".vat.dbf", driver="ESRI Shapefile")
    for form in ["g.tif", *zipped()]:
        assert classes(form) == list(NAMES.values())


def test_a_table_inside_the_tiff():
    item = f'<Item name="DEFAULT_RASTER_ATTRIBUTE_TABLE" sample="0" role="rat">{GENERIC}</Item>'
    text = f"<GDALMetadata>{item}</GDALMetadata>\0".encode()
    content = Path(write(values=CODES, after={"descriptions": ["g"]})).read_bytes()
    entry = content.rindex(struct.pack("<HH", 42112, 2)) + 4  # GDAL's tag: its size and place.
    moved = struct.pack("<II", len(text), len(content))
    Path("g.tif").write_bytes(content[:entry] + moved + content[entry + 8 :] + text)
    assert classes("g.tif") == list(NAMES.values())


def test_files_tell_apart_bands_that_are_described_alike():
    files = [write(f"{name}.tif", after={"descriptions": ["mean"]}) for name in ("rain", "heat")]
    assert gs.Rasters(files).names == ["rain", "heat"]
    for year in (2020, 2030):
        write(f"y{year}.tif", [NINE, NINE], after={"descriptions": ["red", "nir"]})
    assert gs.Rasters("y*.tif").names == ["y2020_red", "y2020_nir", "y2030_red", "y2030_nir"]
    assert gs.Rasters(write(values=[NINE, NINE], after={"descriptions": "aa"})).names == [
        "g_1",
        "g_2",
    ]


@pytest.mark.parametrize("after", [{}, {"descriptions": ["a", "b"]}])
@pytest.mark.parametrize("options", [{}, {"tiled": True}])
def test_tiles_side_by_side_are_one_raster(after, options):
    values = np.random.default_rng(0).integers(0, 99, (2, 500, 700)).astype("int16")
    Path("tiles").mkdir()
    for top, left in [(0, 300), (0, 600), (300, 0), (300, 300), (300, 600)]:
        placing = Affine(10, 0, 10 * left, 0, -10, 30 - 10 * top)
        tile = values[:, top : top + 300, left : left + 300]
        write(f"tiles/g-{top:010}-{left:010}.tif", tile, placing, after=after, **options)
    values[:, :300, :300] = -1
    whole = write(values=values, nodata=-1, after=after)
    for form in ("tiles", sorted(Path("tiles").iterdir(), reverse=True)):
        assert all_cells(domain_of(form)).equals(all_cells(domain_of(whole)))
        assert gs.sample_domain(form, 50, random_state=0).equals(
            gs.sample_domain(whole, 50, random_state=0)
        )
    assert len(domain_of("tiles").paths) == 5


@pytest.mark.parametrize(
    ("pattern", "after"),
    [("{}-0000000000-{:010}", {"descriptions": ["mean"]}), ("{}_{}", {})],
)
def test_tiles_of_several_variables_in_one_folder(pattern, after):
    for name, left in product(["heat", "rain"], [0, 3]):
        placing = Affine(10, 0, 10 * left, 0, -10, 30)
        write(f"{pattern.format(name, left)}.tif", transform=placing, after=after)
    assert (gs.Rasters(".").names, gs.Rasters(".").shape) == (["heat", "rain"], (3, 6))


def test_a_netcdf_files_crs_reaches_through_xarray():
    netcdf()
    with rioxarray.open_rasterio("c.nc", variable="heat") as opened:
        assert gs.Rasters(opened).crs == 4326
    with rioxarray.open_rasterio(write()) as array:
        array.rename("g").to_netcdf("g.nc")
    with xarray.open_dataset("g.nc") as dataset:
        assert gs.Rasters(dataset).crs == 32633


def test_classes_are_not_drawn_from_blended_overviews(monkeypatch):
    drawn = []
    monkeypatch.setattr("geosample.plotting.rasters.raster_map", lambda *_, **k: drawn.append(k))
    values = np.random.default_rng(0).choice([10, 40, 70], (8, 3_200)).astype("uint8")
    rasterio.shutil.copy(write(values=values), "cog.tif", driver="COG", resampling="cubic")
    gs.Rasters("cog.tif", categorical="cog").plot()
    assert drawn[0]["names"] == ["10", "40", "70"]
