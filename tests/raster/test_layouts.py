"""Any layout gives the same cells, with each block decoded once and in bounded memory."""

import dask.array
import numpy as np
import pytest
import rasterio
import rioxarray
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LinearRegression
from sklearn.tree import DecisionTreeClassifier

import geosample as gs
from geosample.raster import file_source
from tests.raster.rasters import all_cells, domain_of, write
from tests.support import peak_megabytes

pytestmark = pytest.mark.filterwarnings("ignore:Use `@` matmul")  # From rioxarray.
ONE_STRIP = {"blockysize": 2_100, "compress": "deflate"}
BIG_TILES = {"tiled": True, "blockxsize": 528, "blockysize": 512}


@pytest.fixture
def small_limits(monkeypatch):
    monkeypatch.setattr("geosample.raster.windows._MAX_WINDOW_CELLS", 256**2)
    monkeypatch.setattr("geosample.raster.staging._CHEAP_BYTES", 0)
    for module in ("sources", "tiff_blocks", "xarray_source"):
        monkeypatch.setattr(f"geosample.raster.{module}.LARGE_BLOCK_BYTES", 2**19)


def noise(shape, dtype="uint8"):
    return np.random.default_rng(0).integers(0, 90, shape, "uint8").astype(dtype, copy=False)


@pytest.mark.usefixtures("small_limits")
@pytest.mark.parametrize(
    ("shape", "dtype", "options"),
    [
        ((2, 300, 1_500), "int16", {}),
        ((2, 2_100, 300), "uint8", ONE_STRIP),
        ((2, 2_100, 300), "uint16", {**ONE_STRIP, "nbits": 12}),
        ((1, 600, 300), "uint8", {"driver": "PNG"}),
    ],
)
def test_large_blocks_are_decoded_once(monkeypatch, shape, dtype, options):
    values, cells, read = noise(shape, dtype), [], file_source.read_layers

    def counted(*arguments, **window):
        found = read(*arguments, **window)
        cells.append(sum(layer.size for layer in found))
        assert found[0].shape[1] == shape[2]
        return found

    monkeypatch.setattr(file_source, "read_layers", counted)
    found = all_cells(domain_of(write(values=values, nodata=0, **options)))
    assert_array_equal(found.index, np.flatnonzero(values.all(axis=0)))
    assert_array_equal(found.iloc[:, :-2].T, values.reshape(len(values), -1)[:, found.index])
    assert sum(cells) == values.size


@pytest.mark.usefixtures("small_limits")
@pytest.mark.parametrize("chunks", [(1, 700, 600), (2, 70, 90), (1, 8, 650), (2, 800, 310)])
def test_a_dask_chunk_is_computed_once_for_all_windows(chunks):
    values, computed = noise((2, 800, 650)), []
    lazy = dask.array.from_array(values, chunks).map_blocks(
        lambda chunk: computed.append(chunk.size) or chunk, meta=values[:0, :0, :0]
    )
    with rioxarray.open_rasterio(write(values=values, nodata=0)) as array:
        domain = domain_of(array.copy(data=lazy))
    computed.clear()
    assert all_cells(domain).equals(all_cells(domain_of("g.tif")))
    assert sum(computed) == values.size
    assert_array_equal(
        *(gs.sample_domain(d, 99, random_state=0) for d in (domain.rasters, "g.tif"))
    )


@pytest.mark.usefixtures("small_limits")
@settings(max_examples=14, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    dtype=st.sampled_from(["int16", "uint32", "float32"]),
    compress=st.sampled_from(["none", "deflate", "lzw", "zstd"]),
    predictor=st.integers(1, 3),
    interleave=st.sampled_from(["pixel", "band"]),
    endianness=st.sampled_from(["little", "big"]),
    blocks=st.sampled_from(
        [{"blockysize": 613}, {"blockysize": 500}, {"blockysize": 200}, BIG_TILES]
    ),
    has_mask=st.booleans(),
)
def test_large_tiff_blocks_read_in_pieces_equal_gdals(
    dtype, predictor, blocks, has_mask, **options
):
    values = (noise((3, 613, 601), float) * 1.37 + 1).astype(dtype)
    values[:, 400:] = 0
    predictor = min(predictor, 3 if "float" in dtype else 2)
    options |= blocks | {
        "zlevel": 1,
        "zstd_level": 1,
        "predictor": predictor,
        "nodata": 0,
        "sparse_ok": True,
    }
    with rasterio.open(write(values=values, **options), "r+") as file:
        if has_mask:
            file.write_mask(values[0] > 9)
        expected = file.read([3, 1], masked=True).reshape(2, -1)
    found = all_cells(domain_of("g.tif", ["g_3", "g_1"]))
    assert_array_equal(found.index, np.flatnonzero(~expected.mask[0]))
    assert_array_equal(found[["g_3", "g_1"]].T, expected[:, found.index])


@pytest.mark.usefixtures("small_limits")
def test_a_rewritten_file_is_decoded_again():
    stack = gs.Rasters(write(values=noise((2_100, 9)), **ONE_STRIP))
    assert all_cells(domain_of(stack))["g"].max() == 89
    write(values=np.ones((2_100, 9), "uint8"), **ONE_STRIP)
    assert all_cells(domain_of(stack))["g"].max() == 1


@pytest.mark.slow
def test_many_striped_bands_take_bounded_memory():
    values = noise((200, 256, 2_000))
    plots = gs.sample_domain(write(values=values), 300, random_state=0).assign(y=lambda p: p["g_7"])
    study = {"target": "y", "layers": "prediction", "out": "m.tif", "n_jobs": 1}
    assert peak_megabytes(lambda: gs.predict_map(LinearRegression(), plots, "g.tif", **study)) < 200
    with rasterio.open("m.tif") as file:
        assert_allclose(file.read(1), values[6], atol=1e-3)


def test_hundreds_of_layers_get_smaller_tiles():
    values = np.arange(300 * 200, dtype="int32").reshape(300, 200) % 150
    plots = gs.sample_domain(write(values=values), 3_000, random_state=0)
    layers = ["prediction", *(f"prob_{label}" for label in range(150))]
    study = {"target": plots["g"].astype(int).rename("y"), "layers": layers, "out": "m.tif"}
    mapped = gs.predict_map(DecisionTreeClassifier(), plots, "g.tif", **study)
    assert_array_equal(mapped["prediction"], values)
    assert_array_equal(mapped["prob_149"], values == 149)
    with rasterio.open("m.tif") as file:
        assert file.block_shapes[0] == (128, 128)
