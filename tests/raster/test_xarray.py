"""Arrays whose attributes have survived a selection or a computation."""

from pathlib import Path

import numpy as np
import pytest
import rasterio
import rasterio.shutil
import rioxarray
import xarray
from sklearn.linear_model import LinearRegression

import geosample as gs
from tests.raster.rasters import NINE, at, write

pytestmark = pytest.mark.filterwarnings(
    "ignore:Use `@` matmul", "ignore:.*differ across bands", "ignore:Supplying chunks"
)
THREE = np.stack([NINE, 10 * NINE, 100 * NINE])
DESCRIBED = {"descriptions": ("a", "b", "c"), "scales": (1, 2, 3), "offsets": (0, 0, 1)}


def middle(rasters):
    return gs.extract(at((15, 15)), rasters).drop(columns="geometry").iloc[0].to_dict()


@pytest.fixture(params=[{}, {"masked": True}, {"chunks": True}])
def array(request):
    path = write(values=THREE, after=DESCRIBED, nodata=0)
    with (
        rioxarray.open_rasterio(path, **request.param) as opened,
        xarray.set_options(keep_attrs=True),
    ):
        yield opened


def test_a_computed_index_is_not_scaled_again(array):
    red, infrared = (array.sel(band=band, drop=True) for band in (2, 3))
    assert list(middle((infrared - red) / (infrared + red)).values()) == [pytest.approx(9 / 11)]
    assert middle(array / 8) == {"a": 0.625, "b": 6.25, "c": 62.5}
    with pytest.warns(UserWarning, match="used as they are"):
        assert list(middle(infrared - red).values()) == [450]
    with pytest.warns(UserWarning, match="used as they are"):
        assert list(middle(red.copy(data=red.to_numpy() / 8)).values()) == [6.25]


@pytest.mark.parametrize(
    ("select", "expected"),
    [
        (lambda a: a.sel(band=2, drop=True), {"b": 100}),
        (lambda a: a.assign_coords(band=[2, 3, 4]), {"a": 5, "b": 100, "c": 1501}),
        (lambda a: a.assign_coords(band=[3, 2, 1]), {"a": 5, "b": 100, "c": 1501}),
        (lambda a: a[1:].assign_coords(band=[1, 2]), {"b": 100, "c": 1501}),
        (lambda a: a[::-1].assign_coords(band=list("uvw")), {"u": 1501, "v": 100, "w": 5}),
        (lambda a: a.to_dataset("band"), {"a": 5, "b": 100, "c": 1501}),
        (lambda a: a.to_dataset("band")[[3]], {"c": 1501}),
        (lambda a: a.to_dataset("band").rename({2: "red"})[["red"]], {"red": 100}),
        (lambda a: a[1:].assign_attrs(long_name=("u", "v")), {"u": 100, "v": 1501}),
    ],
)
def test_names_and_scales_stay_with_their_bands(array, select, expected):
    assert middle(select(array)) == expected


def test_a_band_that_cannot_be_traced_gets_no_name_and_no_other_bands_scale(array):
    assert gs.Rasters(array.sel(band=2, drop=True) / 8).names == ["band"]
    moved = array.sel(band=2, drop=True).rio.write_crs(32634)
    with pytest.raises(ValueError, match="different scales"):
        gs.Rasters(moved)


@pytest.mark.parametrize("chunks", [None, True])
def test_a_file_behind_a_computed_array_is_never_replaced(chunks):
    files = [write(f"{name}.tif", values) for name, values in zip("ab", THREE, strict=False)]
    before = [Path(file).read_bytes() for file in files]
    a, b = (rioxarray.open_rasterio(file, chunks=chunks) for file in files)
    with a, b:
        joined = xarray.concat([a, b], "band").assign_coords(band=["u", "v"])
        for domain, out in [(a, "a.tif"), (a.where(a > 0), "a.tif"), (joined, "b.tif")]:
            plots = gs.sample_domain(domain, 5).assign(y=range(5))
            study = LinearRegression(), plots, domain
            options = {"target": "y", "layers": "prediction", "overwrite": True}
            with pytest.raises(ValueError, match="files being read"):
                gs.predict_map(*study, out=out, **options)
            mapped = gs.predict_map(*study, out="m.tif", **options)  # An earlier map may go.
            with pytest.raises(ValueError, match="files being read"):
                mapped.to_file(out, overwrite=True)
    assert [Path(file).read_bytes() for file in files] == before


def test_an_earlier_map_or_a_file_behind_a_vrt_is_never_replaced():
    plots = gs.sample_domain(write(), 5).assign(y=range(5))
    study = {"target": "y", "layers": "prediction", "overwrite": True}
    gs.predict_map(LinearRegression(), plots, "g.tif", out="m.tif", **study)
    rasterio.shutil.copy("g.tif", "g.vrt", driver="VRT")
    with rioxarray.open_rasterio("g.vrt") as a, rioxarray.open_rasterio("m.tif", chunks=True) as b:
        for domain, out in [(a, "g.tif"), (a.where(b > -99).rename("g"), "m.tif")]:
            with pytest.raises(ValueError, match="files being read"):
                gs.predict_map(LinearRegression(), plots, domain, out=out, **study)


def test_relabelled_and_computed_bands_get_no_other_bands_name(array):
    computed = array.assign_coords(band=[2, 3, 4]).sel(band=[2, 3]) / 8
    assert gs.Rasters(computed).names == ["band_2", "band_3"]


def test_a_comparison_has_no_classes_and_no_gaps():
    with rasterio.open(write(nodata=0), "r+") as file:
        file.update_tags(1, **{f"CLASS_{code}": f"c{code}" for code in range(1, 10)})
    with rioxarray.open_rasterio("g.tif") as array, xarray.set_options(keep_attrs=True):
        assert list(middle(array.where(array > 2)).values()) == ["c5"]
        assert list(middle(array / 2).values()) == [2.5]
        assert list(middle((array == 3).astype("uint8").assign_attrs(array.attrs)).values()) == [0]


def test_joined_files_that_may_differ_in_scale_are_reported():
    a, b = (rioxarray.open_rasterio(write(f"{n}.tif", after={"scales": [n]})) for n in (2, 3))
    with a, b, pytest.warns(UserWarning, match="joins several files"):
        gs.Rasters(xarray.concat([a, b], "band"))
