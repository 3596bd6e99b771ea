"""A map is the model's own answer at every cell, however it is tiled, run or stored."""

import os
import pickle
import subprocess
import sys
from functools import cache
from pathlib import Path

import geopandas as gpd
import joblib
import numpy as np
import pandas as pd
import pytest
import rasterio
from affine import Affine
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder
from xgboost import XGBClassifier, XGBRegressor

import geosample as gs
from geosample.domain.cells import RasterDomain
from geosample.mapping import raster_surface
from tests.support import CORNER, ROOT, UTM, peak_megabytes

SHAPE, PLACING = (300, 290), Affine(100, 0, CORNER[0], 0, -100, CORNER[1])
ONLY = {"layers": ["prediction"]}


def write(path, bands, transform=PLACING, crs=UTM):
    values = np.array(list(bands.values()), dtype="float32")
    size = dict(zip(["count", "height", "width"], values.shape, strict=True))
    with rasterio.open(path, "w", dtype="float32", crs=crs, transform=transform, **size) as file:
        file.write(values)
        file.descriptions = tuple(bands)
    return path


@cache
def bands():
    """Two with different gaps and a wholly empty tile between them, classes, and a spare one."""
    rows, columns = np.indices(SHAPE)
    a, b = np.sin(rows / 40) + columns / 200, np.cos(columns / 30)
    a[256:, 256:], b[10:20] = np.nan, np.nan
    soil = np.where(rows < 5, 9, columns // 100 * 2 + 1)
    return {"a": a, "b": b, "soil": soil, "spare": np.where(columns > 50, np.nan, 1)}


@cache
def cells():
    rows, columns = np.indices(SHAPE).reshape(2, -1)
    table = pd.DataFrame(
        {name: v.astype("float32").ravel().astype(float) for name, v in bands().items()}
    )
    table["y"] = 3 * table["a"] - table["b"] + np.random.default_rng(0).normal(size=len(table)) / 3
    table["kind"] = np.where(table["y"] > 2, "forest", "non-forest")
    places = gpd.points_from_xy(CORNER[0] + 100 * columns + 50, CORNER[1] - 100 * rows - 50)
    return gpd.GeoDataFrame(table, geometry=places, crs=UTM).dropna(subset=["a", "b"])


def plots(n=120):
    return cells().query("soil != 9").sample(n, random_state=0)


def mapped(model=None, data=None, domain=None, **options):
    return gs.predict_map(
        LinearRegression() if model is None else model,
        plots() if data is None else data,
        write("in.tif", bands()) if domain is None else domain,
        **{"target": "y", "features": ["a", "b"], "random_state": 0, **options},
    )


def on_grid(values, rows=None):
    grid = np.full(SHAPE, np.nan, dtype="float32")
    grid.flat[(cells() if rows is None else rows).index.to_numpy()] = np.asarray(values)
    return grid


def assert_same(found, expected, tolerance=1e-6):
    np.testing.assert_allclose(found, expected, rtol=tolerance, atol=tolerance)


def test_a_map_equals_predict_whatever_the_band_order():
    model = LinearRegression().fit(plots()[["a", "b"]], plots()["y"])
    expected = on_grid(model.predict(cells()[["a", "b"]]))
    assert_same(mapped(**ONLY)["prediction"], expected)
    turned = write("turned.tif", dict(reversed(bands().items())))
    assert_same(mapped(domain=turned, **ONLY)["prediction"], expected)
    by_default = mapped(
        domain=write("two.tif", {n: bands()[n] for n in "ba"}), features=None, **ONLY
    )
    assert_same(by_default["prediction"], expected)
    assert by_default.error is None


@pytest.mark.parametrize("model", [GaussianNB(), XGBClassifier(n_estimators=5, n_jobs=1)])
def test_classes_are_positions_and_their_names_are_stored(model):
    result = mapped(model, target="kind", out="out.tif")
    assert result.classes == ["forest", "non-forest"]
    labels = result.model.predict(cells()[["a", "b"]])
    assert_same(result["prediction"], on_grid(labels == "non-forest"))
    column = list(result.model.classes_).index("forest")
    assert_same(
        result["prob_forest"], on_grid(result.model.predict_proba(cells()[["a", "b"]])[:, column])
    )
    assert result.summary().loc["prediction: forest", "mean"] == pytest.approx(
        np.mean(labels == "forest")
    )
    assert gs.extract(cells()[["geometry"]][::999], "out.tif")["prediction"].tolist() == list(
        labels[::999]
    )
    assert pickle.loads(pickle.dumps(result)).summary().equals(result.summary())


@pytest.mark.slow
def test_all_layers_are_the_same_on_points_in_any_tiles_and_in_a_file(monkeypatch):
    monkeypatch.setattr("geosample.mapping.error.model._SAMPLED_PLACES", 1_500)
    monkeypatch.setattr("geosample.mapping.error.low_rank._GRID_NODES", 2_500)
    every = ["prediction", "lower", "upper", "expected_error", "dissimilarity", "applicable"]
    first = mapped(n_jobs=1)
    assert first.layers == every
    assert not (first["lower"] > first["prediction"]).any()
    assert not (first["upper"] < first["prediction"]).any()
    assert np.sqrt(np.nanmean(first["expected_error"] ** 2)) == pytest.approx(
        first.error.estimate, rel=1e-5
    )
    assert first.error.estimate == pytest.approx(1 / 3, rel=0.2)
    halves = [slice(0, 256), slice(256, 300)], [slice(0, 256), slice(256, 290)]
    monkeypatch.setattr(
        RasterDomain, "parts", lambda _: [(r, c) for r in halves[0] for c in halves[1]]
    )
    second = mapped(n_jobs=2, out="out.tif")
    with rasterio.open("out.tif") as file:
        assert (file.descriptions, file.transform, file.crs) == (tuple(every), PLACING, UTM)
        assert (file.block_shapes[0], file.compression.name) == ((256, 256), "deflate")
        assert file.overviews(1)
        assert np.isnan(file.nodata)
        for number, name in enumerate(every, 1):
            assert_same(file.read(number), first[name], 1e-4)
            assert_same(second[name], first[name], 1e-4)
    study = {"features": ["a", "b"], "weights": first.weights}
    alone = gs.area_of_applicability(plots(), cells(), first.folds, **study)
    assert_same(first["dissimilarity"], on_grid(alone.dissimilarity))
    assert_same(first["applicable"], on_grid(alone.inside))
    assert first.weights["a"] > first.weights["b"] > 0


def test_points_give_series_and_a_geopackage():
    domain = cells()[::40].assign(
        a=lambda d: d["a"].mask(d.index < 400), b=lambda d: d["b"].mask(d.index < 400)
    )
    result = mapped(
        GaussianNB(),
        domain=domain.drop(columns=["y", "kind", "spare", "soil"]),
        target="kind",
        features=None,
        out="m.gpkg",
    )
    known = domain.dropna(subset="a")
    assert (
        result["prediction"].dropna().tolist() == result.model.predict(known[["a", "b"]]).tolist()
    )
    assert result["prediction"].index.equals(domain.index)
    assert result.n_empty == len(domain) - len(known) == 10
    result.to_file("m.gpkg", overwrite=True)
    stored = gpd.read_file("m.gpkg", layer="map")
    assert_same(stored["prob_forest"], result["prob_forest"])
    assert_same(result.to_xarray()["prob_forest"], result["prob_forest"])
    gs.vfold_cv(plots()).to_file("m.gpkg")


def test_constants_and_coordinates():
    data = plots().assign(year=np.arange(120) % 4)
    data["y"] += 2 * data["year"] + data.geometry.x / 1e3
    options = {"constants": {"year": 7}, "coordinates": ("e", "n"), **ONLY}
    result = mapped(data=data, features=["n", "a", "year", "b", "e"], **options)
    table = cells().assign(year=7, e=cells().geometry.x, n=cells().geometry.y)
    assert_same(
        result["prediction"], on_grid(result.model.predict(table[["n", "a", "year", "b", "e"]]))
    )


@pytest.mark.parametrize(
    ("model", "answers"),
    [
        (
            make_pipeline(
                make_column_transformer((OneHotEncoder(), ["soil"]), remainder="passthrough"),
                LinearRegression(),
            ),
            False,
        ),
        (HistGradientBoostingRegressor(max_iter=5), True),
        (XGBRegressor(n_estimators=5, enable_categorical=True, n_jobs=1), None),
    ],
)
def test_a_class_that_the_data_lacks_is_not_applicable(model, answers):
    stack = gs.Rasters(
        write("in.tif", {n: bands()[n] for n in ("a", "b", "soil")}), categorical=["soil"]
    )
    data = gs.extract(plots()[["y", "geometry"]], stack)
    result = mapped(model, data, stack, features=None)
    seen = cells().query("soil != 9")
    table = seen[["a", "b"]].assign(soil=seen["soil"].astype(int).astype(data["soil"].dtype))
    assert_same(result["prediction"][5:], on_grid(result.model.predict(table), seen)[5:])
    assert (result["applicable"][:5] == 0).all()
    assert answers in (None, np.isfinite(result["prediction"][:5]).all())
    with pytest.raises(ValueError, match="classes of 'soil'"):
        mapped(model, data.assign(soil="loam"), stack, features=None)


def test_rows_with_gaps_serve_a_model_that_takes_them():
    data = plots().assign(b=lambda d: d["b"].mask(np.arange(120) < 9))
    assert (
        np.nanmean(
            mapped(HistGradientBoostingRegressor(max_iter=5), data, layers="applicable")[
                "applicable"
            ]
        )
        > 0.5
    )
    with pytest.raises(gs.FoldError, match="missing values in 'b'"):
        mapped(data=data)


def test_shares_and_the_error_go_by_ground_area():
    latitude = np.repeat(np.arange(79.75, 0, -0.5)[:, None], 20, axis=1)
    path = write("in.tif", {"a": latitude}, Affine(0.5, 0, 0, 0, -0.5, 80), 4326)
    data = gs.project(gs.sample_domain(path, 150, random_state=0))
    data["y"] = data["a"] * (1 + np.random.default_rng(0).normal(size=150) / 9)
    result, weights = mapped(data=data, domain=path, features=None), np.cos(np.radians(latitude))
    assert result.summary()["mean"]["prediction"] == pytest.approx(
        np.average(result["prediction"], weights=weights), rel=0.01
    )
    by_area = np.average(result["expected_error"] ** 2, weights=weights) ** 0.5
    assert result.error.estimate == pytest.approx(by_area, rel=0.01)
    assert gs.estimate_map_error(
        LinearRegression(), data, path, target="y", random_state=0
    ).estimate == pytest.approx(by_area, rel=0.05)


def test_saving_later_xarray_and_pictures():
    import rioxarray  # noqa: F401

    result = mapped(layers=["prediction", "mess", "limiting", "density"])
    result.to_file("first.tif")
    streamed = mapped(layers=result.layers, out="second.tif")
    Path("third.tif.aux.xml").write_text("<PAMDataset/>")
    streamed.to_file("third.tif")
    assert Path("third.tif.aux.xml").read_text() == Path("first.tif.aux.xml").read_text()
    with rasterio.open("first.tif") as first, rasterio.open("third.tif") as third:
        assert_same(first.read(), third.read())
    cube = streamed.to_xarray()
    assert (cube["mess"].rio.crs, cube.rio.transform()) == (UTM, PLACING)
    place = cells().iloc[5_000]
    assert (
        cube["prediction"].sel(x=place.geometry.x, y=place.geometry.y)
        == result["prediction"].flat[place.name]
    )
    for name in result.layers:
        (image,) = streamed.plot(name).images
        assert np.array_equal(image.get_array()[..., 3] == 0, np.isnan(result[name]))
    mapped(out="second.tif", overwrite=True, **ONLY)
    with pytest.raises(OSError, match="removed or replaced"):
        streamed["mess"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"out": "in.tif", "overwrite": True}, "one of the files being read"),
        ({"out": "old.tif"}, "exists"),
        ({"out": "map.png"}, "must be a GeoTIFF"),
        ({"out": "no/map.tif"}, "does not exist"),
        ({"layers": ["prob_yes"]}, "layers must be one of 'prediction', 'lower'"),
        ({"layers": []}, "layers must be"),
        ({"level": 90}, "level must be"),
        ({"features": ["a", "kind"]}, "'kind'"),
        ({"data": plots().drop(columns="b")}, "lacks the bands 'b'.*gs.extract"),
        ({"constants": {"a": 1}}, "is a band"),
        ({"constants": {"kind": "forest"}}, "but features does not"),
        (
            {"data": plots().assign(e=1, n=2), "coordinates": ("e", "n")},
            "not hold the rows' coordinates",
        ),
        ({"folds": gs.vfold_cv(plots()), **ONLY}, "folds can't apply"),
        ({"folds": gs.vfold_cv(plots(50))}, "built on 50 rows"),
        ({"data": plots().to_crs(4326)}, "gs.project"),
    ],
)
def test_refusals(options, message):
    Path("old.tif").write_text("mine")
    with pytest.raises((ValueError, OSError), match=message):
        mapped(**options)
    assert Path("old.tif").read_text() == "mine"


def test_a_map_too_large_for_memory_is_refused(monkeypatch):
    monkeypatch.setattr(raster_surface, "MAX_VALUES", 1_000)
    with pytest.raises(ValueError, match=r"out='map\.tif'"):
        mapped()


def test_a_model_that_fails_midway_leaves_the_old_file():
    class Fussy(LinearRegression):
        def predict(self, X):
            return super().predict(X) / (len(X) < 9 or None)

    Path("old.tif").write_text("mine")
    with pytest.raises(gs.FoldError, match="predict the domain"):
        mapped(Fussy(), out="old.tif", overwrite=True, **ONLY)
    assert Path("old.tif").read_text() == "mine"
    assert sorted(os.listdir()) == ["in.tif", "old.tif"]


@pytest.mark.skipif(os.name != "posix", reason="limits the size of files")
def test_a_disk_that_fills_at_any_point_leaves_the_old_file():
    code = f"""
import os, resource, signal, sys
sys.path.insert(0, {str(ROOT)!r})
from tests.mapping.test_predict_map import *
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
mapped(out="old.tif", **ONLY)
before = Path("old.tif").read_bytes()
for limit in [*range(500, len(before), 50_000), len(before) - 300]:
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, -1))
    with pytest.raises(OSError):
        mapped(domain="in.tif", out="old.tif", overwrite=True, **ONLY)
    assert Path("old.tif").read_bytes() == before
    assert sorted(os.listdir()) == ["in.tif", "old.qml", "old.tif"]
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-2_000:]


def test_a_sparse_raster_takes_bounded_memory():
    size = {"count": 1, "height": 12_000, "width": 12_000, "tiled": True, "sparse_ok": True}
    with rasterio.open(
        "in.tif", "w", dtype="float32", crs=UTM, transform=PLACING, nodata=np.nan, **size
    ) as file:
        file.write(np.full((1, 9, 9), 2, "float32"), window=((11_991, 12_000), (11_991, 12_000)))
        file.descriptions = ("a",)
    found = []
    assert (
        peak_megabytes(
            lambda: found.append(mapped(domain="in.tif", features=None, out="out.tif", **ONLY))
        )
        < 60
    )
    assert found[0].summary()["n"].item() == 81


@pytest.mark.slow
def test_processes_and_a_dask_cluster_give_the_same_map(monkeypatch):
    from distributed import Client

    monkeypatch.setattr("geosample.raster.windows._WINDOW_CELLS", 256**2)
    options = {"layers": ["prediction", "mess"], "domain": write("in.tif", bands())}
    first = mapped(**options)
    expected = first.to_xarray()
    zones = plots(3).buffer(9_000)
    by_zone = first.aggregate(zones).summary()
    with joblib.parallel_config(backend="loky"):
        assert mapped(n_jobs=2, **options).to_xarray().equals(expected)
    addresses = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    cluster = Client(n_workers=1, threads_per_worker=2, **addresses)
    with cluster, joblib.parallel_config(backend="dask"):
        streamed = mapped(out="out.tif", **options)
        assert streamed.to_xarray().equals(expected)
        pd.testing.assert_frame_equal(streamed.aggregate(zones).summary(), by_zone)
        assert_same(gs.map_change(first, streamed)["change"], 0 * first["prediction"])


@pytest.mark.parametrize("threshold", [0.1, "max_tss"])
def test_classes_are_cut_at_the_threshold(threshold):
    result = mapped(
        GaussianNB(), target="kind", threshold=threshold, layers=["prediction", "prob_forest"]
    )
    assert np.array_equal(result["prediction"] == 0, result["prob_forest"] >= result.threshold)
    assert f"Threshold: {result.threshold:.3g}" in repr(result)


def trending():
    """Plots whose target follows the year, and their landscape."""
    land = gs.datasets.make_landscape(resolution=30)
    plots = land.sample(150, random_state=0).assign(year=np.arange(150) % 6 + 2015)
    return plots.assign(y=50.0 * plots["year"] + plots["slope"] / plots["slope"].std()), land


@pytest.mark.parametrize(
    "scheme",
    [
        lambda plots: gs.spatial_leave_location_out_cv(plots, None, time="year"),
        lambda plots: gs.forecast_cv(plots, "year", n_splits=3),
        lambda plots: gs.vfold_cv(plots, n_splits=None),
    ],
)
def test_a_feature_that_no_fold_varies_still_bounds_the_area(scheme):
    plots, land = trending()
    study = {"target": "y", "features": ["slope", "year"], "layers": "applicable"}
    mapped = gs.predict_map(
        Ridge(), plots, land.grid, folds=scheme(plots), constants={"year": 2050}, **study
    )
    assert mapped.weights.idxmax() == "year"
    assert not mapped["applicable"].any()
    assert "with year set to 2050" in gs.methods(mapped)


def test_rows_of_no_weight_are_as_good_as_absent():
    plots, land = trending()
    is_low = plots["elevation"] < plots["elevation"].median()
    folds = gs.spatial_block_cv(plots, n_splits=4, random_state=0)
    study = {"target": "biomass", "features": "elevation", "layers": ["dissimilarity", "mess"]}
    weighted = gs.predict_map(Ridge(), plots, land.grid, folds=folds, sample_weight=is_low, **study)
    fewer = gs.Folds.from_labels(plots[is_low], folds.labels()[is_low])
    dropped = gs.predict_map(Ridge(), plots[is_low], land.grid, folds=fewer, **study)
    for layer in study["layers"]:
        np.testing.assert_allclose(weighted[layer], dropped[layer])


@pytest.mark.parametrize("unit", ["s", "us", "ns"])
def test_a_date_keeps_its_meaning_in_another_unit(unit):
    plots, _ = trending()
    plots["date"] = pd.date_range("2020", periods=len(plots), unit="ms")
    plots["day"] = np.arange(len(plots))
    in_days = FunctionTransformer(lambda X: X.astype("int64") / 86_400_000)
    model = make_pipeline(in_days, LinearRegression())
    study = {"target": "day", "features": "date", "layers": "prediction"}
    cells = plots.assign(date=plots["date"].dt.as_unit(unit))
    found = gs.predict_map(model, plots, cells, **study)["prediction"]
    np.testing.assert_allclose(found, plots["day"], atol=1e-3)
    fixed = {"date": pd.Timestamp("2020-01-11").as_unit(unit)}
    found = gs.predict_map(model, plots, cells, constants=fixed, **study)["prediction"]
    np.testing.assert_allclose(found, 10, atol=1e-3)
    with pytest.raises(ValueError, match="'date' is datetime64"):
        gs.predict_map(model, plots, plots.assign(date=2020), **study)


@pytest.mark.parametrize(("own", "theirs"), [(-125, 235), (235, -125)])
def test_longitudes_follow_the_data_whichever_way_the_domain_counts_them(own, theirs):
    east = np.arange(10.0)
    plots, cells = (
        gs.from_xy({"lon": west + east, "lat": 40 + east % 3, "east": east}, crs=4326)
        for west in (own, theirs)
    )
    study = {"features": ["x", "y"], "coordinates": ("x", "y"), "layers": "prediction"}
    mapped = gs.predict_map(LinearRegression(), plots, cells, target="east", **study)
    np.testing.assert_allclose(mapped["prediction"], east, atol=1e-4)


def test_a_selected_model_is_mapped_and_described_by_its_own_features():
    plots, land = trending()
    folds = gs.spatial_block_cv(plots, n_splits=4, random_state=0)
    study = {"target": "biomass", "features": ["rainfall", "temperature", "noise"]}
    selection = gs.select_features(Ridge(), plots, folds, **study)
    assert sorted(selection.features) == ["rainfall", "temperature"]
    mapped = gs.predict_map(selection.model, plots, land.rasters, target="biomass", layers="mess")
    alone = gs.mess(plots, land.rasters, features=selection.features)
    np.testing.assert_array_equal(mapped["mess"], alone.similarity)
    new = land.sample(150, random_state=1).loc[lambda rows: ~rows.geometry.isin(plots.geometry)]
    scored = gs.evaluate(selection.model, new, gs.vfold_cv(new, random_state=0), **study)
    assert "from 2 features" in gs.methods(scored)


def test_options_that_would_do_nothing_are_refused():
    plots, land = trending()
    study = {"target": "biomass", "features": "slope", "layers": "applicable"}
    with pytest.raises(ValueError, match="level can't apply"):
        gs.predict_map(Ridge(), plots, land.grid, level=0.5, **study)
    with pytest.raises(ValueError, match="presence"):
        gs.predict_map(Ridge(), plots, land.grid, folds=gs.vfold_cv(plots), presence="y", **study)


def test_an_error_that_rests_on_background_says_so():
    plots, land = trending()
    plots["occ"], model = (plots["forest"] == "yes").astype(int), LogisticRegression()
    plots["kind"] = plots["occ"].map({0: "Background", 1: "presence"})
    folds = gs.spatial_knndm_cv(plots, land.grid, presence="occ", n_splits=3)
    for options, has_background in [
        ({"target": "occ"}, False),
        ({"target": "occ", "presence": "occ"}, True),
        ({"target": "occ", "folds": folds}, True),
        ({"target": "kind"}, True),
    ]:
        mapped = gs.predict_map(model, plots, land.grid, features="temperature", **options)
        assert (mapped.error is None) == has_background
        layers = ["expected_error", "applicable"]
        mapped = gs.predict_map(
            model, plots, land.grid, features="temperature", layers=layers, **options
        )
        assert ("number of background" in repr(mapped)) == has_background


def test_plots_off_the_rasters_are_refused_even_if_the_model_would_take_them():
    plots, land = trending()
    plots.loc[plots.index[:7], ["slope", "noise"]] = np.nan
    study = {"target": "y", "features": ["slope", "noise", "year"], "constants": {"year": 2020}}
    with pytest.raises(ValueError, match=r"7 rows of data .* lack every feature"):
        gs.predict_map(HistGradientBoostingRegressor(), plots, land.rasters, **study)


def test_applicable_reads_back_as_numbers_and_plots_go_over_a_map():
    plots, land = trending()
    study = {"target": "biomass", "features": land.features[:2], "layers": "applicable"}
    mapped = gs.predict_map(Ridge(), plots, land.rasters, out="m.tif", **study)
    found = gs.extract(land.grid[["geometry"]], "m.tif")["applicable"]
    assert found.mean() == pytest.approx(np.nanmean(mapped["applicable"]))
    ax = plots.plot(ax=mapped.plot("applicable"))
    assert ax.images[0].zorder < ax.collections[-1].zorder
