"""Gaps against GDAL's own masks, and fill values against the rule that tables have."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import rasterio
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from rasterio.enums import ColorInterp
from shapely import box
from sklearn.linear_model import LinearRegression

import geosample as gs
from geosample.files.tables.missing import mask_missing
from tests.raster.rasters import NINE, TILED, all_cells, at, domain_of, row_of, write

pytestmark = pytest.mark.filterwarnings("ignore:Use `@` matmul")  # From rioxarray.


def with_alpha(values, alpha, **options):
    uses = [ColorInterp.gray, *[ColorInterp.undefined] * (len(values) - 1), ColorInterp.alpha]
    path = write(values=np.array([*values, alpha], values.dtype), photometric="minisblack")
    with rasterio.open(path, "r+") as file:
        file.colorinterp = uses
        for name, value in options.items():
            setattr(file, name, value)
    return path


def every_form(path):
    import rioxarray

    yield path
    with rasterio.open(path) as dataset:
        yield dataset
    with rasterio.MemoryFile(Path(path).read_bytes()) as memory, memory.open() as dataset:
        yield dataset
    with rioxarray.open_rasterio(path) as array:
        yield array
        yield array.to_dataset("band")


@pytest.mark.parametrize(
    ("dtype", "opaque", "n_bands"),
    [("uint8", 255, 3), ("uint16", 65535, 5), ("int16", 32767, 1), ("float32", 255, 2)],
)
def test_an_alpha_band_hides_cells_and_is_no_band(dtype, opaque, n_bands):
    path = with_alpha(np.full((n_bands, 1, 4), 9, dtype), [[0, opaque, opaque // 2, opaque]])
    for form in every_form(path):
        assert_array_equal(row_of(form, 4), np.tile([[np.nan], [9], [9], [9]], n_bands))
    assert gs.Rasters(path, names=list("abcde")[:n_bands]).names == list("abcde")[:n_bands]


@pytest.mark.parametrize(
    ("infrared", "options"),
    [
        ([0, 180, 97], {}),
        ([0, 1, 1], {}),
        ([0, 255, 0], {"names": [*"abc", "water_mask"]}),
        ([0, 255, 255], {"names": ["red", "green", "blue", "nir"]}),
    ],
)
def test_a_fourth_byte_band_is_data_if_it_is_named_or_is_no_mask(infrared, options):
    values = np.array([[[30, 90, 1]]] * 3 + [[infrared]], "uint8")
    assert_array_equal(row_of(gs.Rasters(write(values=values), **options), 3), values[:, 0].T)


def test_each_band_may_have_a_mask_of_its_own():
    write(values=np.stack([NINE, NINE]))
    write("masks.tif", np.stack([NINE != 1, NINE != 2]).astype("uint8") * 255)
    source = '<SimpleSource><SourceFilename relativeToVRT="1">{}</SourceFilename>'
    source += "<SourceBand>{}</SourceBand></SimpleSource>"
    bands = "".join(
        f'<VRTRasterBand dataType="Int16" band="{n}">{source.format("g.tif", n)}<MaskBand>'
        f'<VRTRasterBand dataType="Byte">{source.format("masks.tif", n)}</VRTRasterBand>'
        "</MaskBand></VRTRasterBand>"
        for n in (1, 2)
    )
    Path("m.vrt").write_text(
        '<VRTDataset rasterXSize="3" rasterYSize="3"><SRS>EPSG:32633</SRS>'
        f"<GeoTransform>0,10,0,30,0,-10</GeoTransform>{bands}</VRTDataset>"
    )
    with rasterio.open("m.vrt") as file:
        expected = file.read(masked=True)[:, 0].astype(float).filled(np.nan).T
    assert np.isnan(expected).sum() == 2
    assert_array_equal(row_of("m.vrt", 3), expected)


@pytest.mark.parametrize(
    ("fill", "dtype"),
    [(-32768, "int16"), (-(2**31), "int32"), (9.96921e36, "float32"), (-999, "float32"),
     (65535, "uint16"), (2**31 - 1, "float32"), (-99.9, "float32"), (-99, "int8")],
)  # fmt: skip
def test_an_undeclared_fill_value_is_a_gap_and_is_reported(fill, dtype):
    path = write(values=np.array([[fill, 7, 8]], dtype))
    with pytest.warns(UserWarning, match="in 'g' was read as nodata"):
        assert np.isnan(gs.extract(at((5, 25)), path)["g"][0])
    for form in every_form(path):
        assert_array_equal(row_of(form, 3).ravel(), [np.nan, 7, 8])
    assert np.isfinite(row_of(gs.Rasters(path, nodata=np.nan), 3)).all()


@given(
    st.lists(
        st.sampled_from([-32768, -9999, -7000, -999, -99, -40, 0, 5, 640, 999, 9999]), min_size=1
    )
)
def test_tables_and_rasters_agree_on_fill_values(values):
    table = pd.DataFrame({"g": values})
    mask_missing(table, None)
    found = row_of(write(values=np.array([values], "int16")), len(values))
    assert_array_equal(found.ravel(), table["g"])


@pytest.mark.parametrize(("elsewhere", "is_gap"), [(-1_010, False), (20, True)])
def test_a_fill_value_is_judged_on_the_whole_band(monkeypatch, elsewhere, is_gap):
    monkeypatch.setattr("geosample.raster.gaps._CELLS_FOR_EXTREMES", 1)
    values = np.full((1_024, 1_024), 10, "int16")
    values[0, 0], values[-1, -1] = -999, elsewhere
    path = write(values=values, **TILED)
    assert np.isnan(row_of(path, 1).item()) == is_gap
    assert len(all_cells(domain_of(path))) == values.size - is_gap


def test_a_map_leaves_fill_values_out_and_says_so():
    values = np.arange(100, dtype="int16").reshape(10, 10)
    plots = gs.sample_domain(write(values=values), 20, random_state=0).eval("y = 2 * g")
    values[0] = -32768
    with pytest.warns(UserWarning, match="-32768 in 'g'"):
        mapped = gs.predict_map(
            LinearRegression(), plots, write(values=values), target="y", layers="prediction"
        )
    assert np.nanmean(mapped["prediction"]) == pytest.approx(2 * values[1:].mean())
    assert "Fill values read as nodata: -32768 in g" in mapped.notes


def test_a_class_code_of_nines_is_a_class():
    stack = gs.Rasters(write(values=np.array([[1, 2, 999, -32768]], "int16")), categorical="g")
    assert_array_equal(row_of(stack, 4).ravel(), [1, 2, 999, np.nan])


def test_the_share_of_a_polygon_that_has_data():
    shapes = at(box(29, 0, 1_029, 10), box(0, 10, 30, 30), box(0, 20, 12, 30), box(10, 0, 20, 10))
    with pytest.warns(UserWarning, match=r"half of 2 shapes \(0\.1% at index 0, 17% at index 2"):
        found = gs.extract(shapes, write(nodata=1), coverage=True)
    assert list(found["coverage"]) == pytest.approx([0.001, 5 / 6, 1 / 6, 1], abs=1e-6)


def test_overlapping_polygons_are_reported_only_if_their_labels_conflict():
    shapes = at(box(0, 0, 20, 30), box(10, 0, 30, 20), box(20, 20, 30, 30)).assign(id=[1, 2, 3])
    assert len(gs.extract(shapes.assign(kind=list("aab")), write(), how="cells")) == 11
    with pytest.warns(UserWarning, match=r"\(index 0, 1\).* values of 'kind' to 2 cells"):
        gs.extract(shapes.assign(kind=list("abb")), "g.tif", how="cells")
