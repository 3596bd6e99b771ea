"""What `Rasters` opens, and how it names and decodes bands."""

import pickle
from pathlib import Path

import numpy as np
import pytest
import rasterio
import rasterio.shutil
from numpy.testing import assert_array_equal
from rasterio.vrt import WarpedVRT

import geosample as gs
from geosample.raster.rasters import bands_of
from tests.raster.rasters import NINE, all_cells, at, domain_of, write
from tests.support import landscape

THREE = np.stack([NINE, 10 * NINE, 100 * NINE])
DESCRIBED = {"descriptions": ("a", "b", "c"), "scales": (1, 2, 3), "offsets": (0, 0, 1)}
# rioxarray multiplies transforms in a way that affine 3 deprecates.
pytestmark = pytest.mark.filterwarnings("ignore:Use `@` matmul:PendingDeprecationWarning")


def middle(rasters):
    return gs.extract(at((15, 15)), rasters).drop(columns="geometry").iloc[0].to_dict()


def test_names():
    Path("stack").mkdir()
    for name in ("bio_10.tif", "bio_2.TIF"):
        write(f"stack/{name}")
    Path("stack/notes.txt").touch()
    assert gs.Rasters("stack").names == ["bio_2", "bio_10"]
    assert gs.Rasters(write(values=THREE)).names == ["g_1", "g_2", "g_3"]
    assert gs.Rasters([write("d.tif", THREE, after=DESCRIBED), write()]).names == list("abcg")
    assert gs.Rasters({"u": "g.tif", "v": "d.tif"}).names == ["u", "v_1", "v_2", "v_3"]
    stack = gs.Rasters(["g.tif", "g.tif"], names=["u", "v"], categorical="v")
    assert (stack.shape, stack.crs.to_epsg(), stack.categorical) == ((3, 3), 32633, ["v"])
    assert "u, v (categorical)" in repr(stack)


@pytest.mark.parametrize(
    ("sources", "options", "error", "words"),
    [
        (["g.tif", "g.tif"], {}, ValueError, "More than one band is named 'g'"),
        ("g.tif", {"names": ["a", "b"]}, ValueError, "each of 1 band"),
        ("g.tif", {"categorical": ["soil"]}, ValueError, "no band 'soil'"),
        ("g.tif", {"nodata": "NA"}, TypeError, "must be a number"),
        ("absent.tif", {}, FileNotFoundError, "no raster at"),
        (__file__, {}, ValueError, "cannot be opened as a raster"),
        ([], {}, ValueError, "no raster bands"),
        (NINE, {}, TypeError, "got ndarray"),
    ],
)
def test_bad_sources(sources, options, error, words):
    write()
    with pytest.raises(error, match=words):
        gs.Rasters(sources, **options)


def test_datasets_may_be_closed_afterwards():
    path = write(values=THREE, after=DESCRIBED)
    with rasterio.open(path) as dataset, rasterio.MemoryFile(Path(path).read_bytes()) as memory:
        with memory.open() as held:
            stacks = [gs.Rasters(dataset), gs.Rasters(held)]
        with WarpedVRT(dataset, crs=32633) as warped:
            stacks.append(gs.Rasters(warped))
    for stack in stacks:
        assert middle(pickle.loads(pickle.dumps(stack))) == {"a": 5, "b": 100, "c": 1501}
    assert domain_of(stacks[2]).paths == [Path(path).resolve()]


@pytest.mark.parametrize("options", [{}, {"masked": True}, {"mask_and_scale": True}])
def test_rioxarray_objects_equal_their_file(options):
    rioxarray = pytest.importorskip("rioxarray")
    after = {**DESCRIBED, "scales": (2, 2, 2), "offsets": (1, 1, 1)}
    path = write(values=THREE, after=after, nodata=1)
    expected = all_cells(domain_of(path))
    with rioxarray.open_rasterio(path, **options) as array:
        assert all_cells(domain_of(array)).equals(expected)
        assert all_cells(domain_of(array.transpose("x", "band", "y"))).equals(expected)
        assert middle(array.sel(band=[3, 1])) == {"c": 1001, "a": 11}
        assert middle(array.sel(band=2)) == {"b": 101}
        assert middle(array.sel(band=2).rename("u").to_dataset()) == {"u": 101}
        assert middle(array.assign_coords(band=list("uvw"))) == {"u": 11, "v": 101, "w": 1001}
        assert middle(array[:, :0:-1, 1:]) == middle(path)
        assert domain_of(array).paths == [Path(path).resolve()]
    with rioxarray.open_rasterio(path, band_as_variable=True, **options) as dataset:
        assert all_cells(domain_of(dataset)).equals(expected)


@pytest.mark.filterwarnings("ignore:.*differ across bands")
def test_rioxarray_scales_follow_their_bands():
    rioxarray = pytest.importorskip("rioxarray")
    with rioxarray.open_rasterio(write(values=THREE, after=DESCRIBED)) as array:
        assert middle(array.sel(band=[3, 2])) == {"c": 1501, "b": 100}


@pytest.mark.parametrize(
    "listed",
    [
        "<CategoryNames><Category/><Category>sand</Category><Category>clay</Category>"
        "</CategoryNames>",
        '<GDALRasterAttributeTable><FieldDefn index="0"><Name>v</Name><Type>0</Type>'
        '<Usage>5</Usage></FieldDefn><FieldDefn index="1"><Name>n</Name><Type>2</Type>'
        '<Usage>2</Usage></FieldDefn><Row index="0"><F>1</F><F>sand</F></Row>'
        '<Row index="1"><F>2</F><F>clay</F></Row></GDALRasterAttributeTable>',
    ],
)
def test_class_names_from_a_sidecar(listed):
    sidecar = f'<PAMDataset><PAMRasterBand band="1">{listed}</PAMRasterBand></PAMDataset>'
    Path(write() + ".aux.xml").write_text(sidecar)
    assert list(gs.extract(at((15, 25), (5, 25)), "g.tif")["g"]) == ["clay", "sand"]


def test_paths_reach_through_nested_vrts():
    rasterio.shutil.copy(write(), "inner.vrt", driver="VRT")
    Path("outer.vrt").write_text(Path("inner.vrt").read_text().replace("g.tif", "inner.vrt"))
    assert {path.name for path in domain_of("outer.vrt").paths} == {
        "outer.vrt",
        "inner.vrt",
        "g.tif",
    }
    assert middle("outer.vrt") == {"outer": 5}


def test_a_rewritten_file_is_read_again_or_refused():
    stack = gs.Rasters(write())
    assert middle(stack) == {"g": 5}
    write(values=2 * NINE)
    assert middle(stack) == {"g": 10}
    write(values=NINE[:2])
    with pytest.raises(ValueError, match="has changed"):
        middle(stack)


def test_a_truncated_file_is_named():
    path = Path(write(values=np.ones((200, 200))))
    path.write_bytes(path.read_bytes()[:9_000])
    with pytest.raises(OSError, match=r"g\.tif cannot be read"):
        all_cells(domain_of(path))


def test_a_sparse_block_of_one_band_hides_no_other():
    values = np.stack([np.zeros((3, 3)), NINE]).astype("uint8")
    path = write(values=values, nodata=0, sparse_ok=True, interleave="band")
    with pytest.warns(UserWarning, match="g_1 1"):
        assert_array_equal(list(middle(path).values()), [np.nan, 5])


def test_plot_draws_a_large_band_coarsely_and_in_place(monkeypatch):
    drawn = []
    monkeypatch.setattr(
        "geosample.plotting.rasters.raster_map", lambda *a, **k: drawn.append((a, k))
    )
    path = write(values=np.tile(np.repeat([7, 0, 9], 1_000).astype("uint8"), (6, 1)), nodata=0)
    gs.Rasters(path, categorical={"g": {9: "wood", 7: "field"}}).plot()
    (values, transform, _), options = drawn[0]
    assert_array_equal(values, np.tile(np.repeat([1, np.nan, 0], 500), (3, 1)))
    assert tuple(transform)[:6] == (20, 0, 0, 0, -20, 30)
    assert options["names"] == ["wood", "field"]


def test_plot_gives_each_band_a_panel():
    stack = landscape().rasters
    titles = [ax.get_title() or ax.get_title("left") for ax in stack.plot().figure.axes]
    assert list(filter(None, titles)) == stack.names


@pytest.mark.parametrize(("nodata", "expected"), [(0, [3]), (np.nan, [0, -9999, 3])])
def test_another_nodata_value_adds_to_the_usual_one(nodata, expected):
    path = write(values=np.array([[0, -9999, 3]], dtype="int16"))
    assert all_cells(domain_of(gs.Rasters(path, nodata=nodata))).iloc[:, 0].tolist() == expected


def test_a_result_with_raster_layers_is_accepted_as_rasters():
    land = gs.datasets.make_landscape()

    class Result:
        def _as_rasters(self):
            return gs.Rasters(bands_of(land.rasters, ["slope"]))

    assert gs.Rasters(Result()).names == gs.Rasters([Result()]).names == ["slope"]
    assert gs.Rasters({"now": Result(), "later": Result()}).names == ["now", "later"]
    for given in (Result(), [Result()], {"slope": Result()}):
        drawn = gs.sample_domain(given, 5, random_state=0)
        assert gs.extract(drawn.geometry, given)["slope"].equals(drawn["slope"])
