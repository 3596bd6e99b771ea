"""A sample survives files and spreadsheets, and a damaged one gets a clear error."""

from functools import cache

import geopandas as gpd
import numpy as np
import pandas as pd
import pyogrio
import pytest
import shapely
from pandas.testing import assert_frame_equal
from rasterio import Affine

import geosample as gs
from tests.raster.rasters import write
from tests.support import UTM
from tests.survey.maps import COVERS, points

GRID = Affine(100, 0, 499_950, 0, 100, 4_999_950)
AREAS = {"forest": 995, "crop": 765, "open water": 40, "urban": 200}


@cache
def _drawn(kind):
    domain = points()
    domain["code"], domain["true_code"] = (
        pd.Index(COVERS).get_indexer(domain[name]) for name in ("cover", "true_cover")
    )
    sample = gs.design_sample(domain, 100, mapped=kind, random_state=0)
    own = [*sample.columns[: sample.columns.get_loc("cover")], "side", "geometry"]
    return sample[own].assign(truth=sample[f"true_{kind}"])


def drawn(kind="cover"):
    return _drawn(kind).copy()


def from_elsewhere():
    return pd.DataFrame(drawn()[["stratum", "mapped", "truth"]]).reset_index(drop=True)


def tables(sample, **options):
    checked = gs.assess_map(sample, observed="truth", **options)
    return checked.summary() if checked.classes is None else checked.class_report()


def notes(sample, **options):
    return "\n".join(gs.assess_map(sample, observed="truth", **options).notes)


def through_vector_file(sample, name):
    sample.to_file(name, index=False)
    return gpd.read_file(name)


def through_kml(sample):
    if "LIBKML" not in pyogrio.list_drivers():
        pytest.skip("This GDAL cannot read the attributes of a KML file.")
    sample.to_crs(4326).to_file("sample.kml", driver="LIBKML", index=False)
    return gpd.read_file("sample.kml")


def through_csv(sample, read_as=None, **options):
    sample.to_csv("sample.csv", index=False, **options)
    return pd.read_csv("sample.csv", sep=options.get("sep", ","), dtype=read_as)


def through_excel(sample):
    sample.drop(columns="geometry").to_excel("sample.xlsx", index=False)
    return pd.read_excel("sample.xlsx")


TRIPS = {
    "GeoPackage": lambda sample: through_vector_file(sample, "sample.gpkg"),
    "shapefile": lambda sample: through_vector_file(sample, "sample.shp"),
    "KML": through_kml,
    "CSV": through_csv,
    "text": lambda sample: through_csv(sample, str),
    "decimal commas": lambda sample: through_csv(sample, sep=";", decimal=","),
    "Excel": through_excel,
    "floats": lambda s: s.astype(dict.fromkeys(s.select_dtypes("number"), float)),
    "nullable types": lambda sample: sample.convert_dtypes(),
    "blank rows": lambda sample: through_csv(sample).reindex(range(103)),
}


@pytest.mark.parametrize("kind", ["cover", "code", "height"])
@pytest.mark.parametrize("trip", TRIPS)
def test_a_sorted_sample_survives_a_trip(kind, trip):
    returned = TRIPS[trip](drawn(kind).sort_values("truth"))
    assert_frame_equal(tables(returned), tables(drawn(kind)), rtol=1e-7)


def test_labels_match_regardless_of_case_and_spaces():
    sample = drawn()
    spellings = [str.upper, str.title, " {} ".format, lambda text: text.replace(" ", "\u00a0 ")]
    for name in ("truth", "stratum"):
        typed = [
            spellings[n % 4](label) if n > 40 else label for n, label in enumerate(sample[name])
        ]
        sample[name] = typed
    assert_frame_equal(tables(sample), tables(drawn()))
    shouted = {name.upper(): area for name, area in AREAS.items()}
    assert_frame_equal(
        tables(from_elsewhere(), areas=shouted), tables(from_elsewhere(), areas=AREAS)
    )


def test_mapped_classes_that_differ_only_in_case_stay_apart():
    domain = points().replace({"forest": "Bw", "crop": "BW"})
    sample = gs.design_sample(domain, 60, mapped="cover", random_state=0)
    assert gs.assess_map(sample, observed="true_cover").classes == [
        "BW",
        "Bw",
        "open water",
        "urban",
    ]


def test_true_and_false_match_their_text_and_numbers():
    domain = points().assign(wooded=lambda rows: rows["cover"] == "forest")
    sample = gs.design_sample(domain, 60, mapped="wooded", random_state=0)
    truth = sample["true_cover"] == "forest"
    expected = tables(sample.assign(truth=truth))
    for typed in (truth.astype(str).str.upper(), truth.astype(float)):
        assert_frame_equal(tables(sample.assign(truth=typed)), expected)


@pytest.mark.parametrize("kind", ["cover", "code", "height"])
@pytest.mark.parametrize("gap", [None, "", " ", "NA", -9999])
def test_unlabelled_and_deleted_rows_are_counted_and_keep_the_total_area(kind, gap):
    sample = drawn(kind).astype({"truth": object})
    if (kind, gap) == ("cover", -9999):
        gap = np.nan
    sample.iloc[:15, sample.columns.get_loc("truth")] = gap
    assert_frame_equal(tables(sample), tables(sample[15:]))
    assert "15 of 100 points (10 unlabelled, 5 deleted)" in notes(sample[5:])
    checked = gs.assess_map(sample[15:], observed="truth")
    assert (checked.n_labelled, checked.n_missing, checked.total_area) == (85, 15, 2_000)
    if kind != "height":
        assert tables(sample).xs("area", level="measure")["estimate"].sum() == pytest.approx(2_000)


def test_a_lost_stratum_is_refused_unless_its_area_is_left_out():
    sample = drawn()
    is_water = sample["stratum"] == "open water"
    unlabelled = sample.assign(truth=sample["truth"].mask(is_water))
    with pytest.raises(ValueError, match="4 strata, but only 3 have rows left"):
        tables(sample[~is_water])
    with pytest.raises(ValueError, match="No point has an observation in the strata 'open water'"):
        tables(unlabelled)
    land = {name: area for name, area in AREAS.items() if name != "open water"}
    assert_frame_equal(tables(unlabelled, areas=land), tables(sample[~is_water], areas=land))
    assert gs.assess_map(unlabelled, observed="truth", areas=land).total_area == 1_960


@pytest.mark.parametrize(("sample", "areas"), [(drawn, None), (from_elsewhere, AREAS)])
def test_a_stratum_with_one_point_adds_variance_and_a_note(sample, areas):
    sample = sample()
    fewer = sample.drop(sample.index[sample["stratum"] == "urban"][1:])
    assert "one labelled point, whose variance is only approximate: urban" in notes(
        fewer, areas=areas
    )
    before, after = (tables(rows, areas=areas).loc["urban", "area"] for rows in (sample, fewer))
    assert before["std_err"] < after["std_err"] < np.inf


def test_a_class_that_the_map_lacks_gets_an_area():
    sample = drawn()
    sample.iloc[:3, sample.columns.get_loc("truth")] = "bog"
    report = tables(sample).loc["bog"]
    assert report.loc["area", "estimate"] == pytest.approx(sample["area"][:3].sum())
    assert report.loc["producers_accuracy", "estimate"] == 0
    assert report.loc["users_accuracy"].isna().all()
    assert "3 unlabelled" in notes(sample.replace("bog", "?"))
    assert "mapped at no point: bog" in notes(sample)
    with pytest.warns(UserWarning, match="Did you mean 'forest'"):
        assert "forrest (did you mean forest?)" in notes(sample.replace("bog", "forrest"))


def test_one_sample_scores_another_map_that_has_nodata():
    sample, codes = drawn("code"), pd.Index(COVERS).get_indexer(points()["true_cover"])
    codes[:300] = 255
    path = write("other.tif", codes.reshape(40, 50).astype("uint8"), GRID, nodata=255)
    checked = gs.assess_map(sample.to_crs(4326), observed="truth", mapped=path)
    assert checked.summary().loc["accuracy", "estimate"] == pytest.approx(1)
    assert f"no value at {(sample.index < 300).sum()} points" in "".join(checked.notes)
    areas = [t.xs("area", level="measure") for t in (checked.class_report(), tables(sample))]
    assert_frame_equal(*areas)


def test_replacing_the_mapped_numbers_leaves_the_mean_as_it_was():
    sample = drawn("height")
    first, second = tables(sample), tables(sample.assign(mapped=sample["mapped"] + 5))
    assert_frame_equal(second[:1], first[:1])
    assert second.loc["bias", "estimate"] == pytest.approx(first.loc["bias", "estimate"] + 5)
    assert first["estimate"][["mean", "bias"]].sum() == pytest.approx(points()["height"].mean())


def test_areas_come_from_a_raster_of_strata_in_the_unit_asked_for():
    codes = pd.Index(COVERS).get_indexer(points()["cover"]).reshape(40, 50).astype("uint8")
    path = write("strata.tif", codes, GRID)
    named = gs.Rasters(path, categorical={"strata": dict(enumerate(COVERS))})
    expected = tables(from_elsewhere(), areas=AREAS)
    assert_frame_equal(tables(from_elsewhere(), areas=named, area_unit="ha"), expected, rtol=1e-3)
    coded = from_elsewhere().assign(stratum=drawn()["stratum"].map(COVERS.tolist().index).array)
    for raster in (path, named):
        checked = gs.assess_map(coded, observed="truth", areas=raster)
        assert checked.total_area == pytest.approx(20, rel=1e-3)
        assert "km²" in checked.notes[0]
        assert "areas in ha" in checked._narrative().findings[0]


def test_point_areas_are_used_where_the_other_design_columns_are_lost():
    bare = drawn()[["stratum", "mapped", "area", "truth"]]
    for areas in ("area", AREAS):
        found = tables(bare, areas=areas)
        assert found["estimate"].tolist() == pytest.approx(tables(drawn())["estimate"].tolist())
    with pytest.raises(ValueError, match="areas is needed"):
        tables(bare)


def test_zones_split_the_areas_and_may_be_polygons():
    sample = drawn()
    report = tables(sample, by="side")
    assert report.index.names == ["side", "class", "measure"]
    areas = report.xs("area", level="measure")["estimate"].groupby("class").sum()
    assert areas.tolist() == pytest.approx(tables(sample).xs("area", level=1)["estimate"].tolist())
    boxes = [
        shapely.box(x, 4_999e3, x + width, 5_005e3) for x, width in [(501_950, 4e3), (499_950, 2e3)]
    ]
    sides = gpd.GeoSeries(boxes, pd.Index(["east", "west"], name="side"), crs=UTM)
    assert_frame_equal(tables(sample, by=sides.to_crs(4326)), report)
    matrix = gs.assess_map(sample, observed="truth", by="side").confusion_matrix()
    assert matrix.sum(axis=1).groupby("side").sum().tolist() == pytest.approx([1, 1])


def test_a_zone_with_one_point_has_no_interval():
    table = tables(drawn("height"), by=["alone"] + ["rest"] * 99).loc["alone"]
    assert table.loc["mean", "estimate"] == drawn("height")["truth"].iloc[0]
    assert table[["std_err", "low", "high"]].isna().all(axis=None)


def edited(name, value, kind="cover"):
    sample = drawn(kind).astype({name: object})
    sample.iloc[3, sample.columns.get_loc(name)] = value
    return sample


@pytest.mark.parametrize(
    ("sample", "options", "message"),
    [
        (lambda: drawn()[:0], {}, "empty"),
        (lambda: drawn().assign(truth=None), {}, "a value in 0 of 100 rows"),
        (lambda: drawn().assign(truth=1), {}, "No observed class is a mapped class"),
        (lambda: drawn("code").assign(truth="forest"), {}, "No observed class is a mapped class"),
        (lambda: edited("truth", "flooded", "height"), {}, "must have numbers.*'flooded'"),
        (lambda: edited("truth", "flooded", "height"), {"mapped": None}, "'flooded'"),
        (lambda: pd.concat([drawn(), drawn()[:2]]), {}, "more than one row for the points 1, 2"),
        (lambda: edited("point", None), {}, "'point' is missing"),
        (lambda: edited("area", 500), {}, "do not add up"),
        (lambda: edited("stratum", "open water"), {}, "not the one that the point was drawn from"),
        (lambda: edited("stratum", None), {}, "stratum is missing in 1 row"),
        (lambda: edited("side", None), {"by": "side"}, "zone is missing in 1 row"),
        (lambda: drawn().drop(columns="neighbor"), {}, "lost the columns 'neighbor'"),
        (drawn, {"strata": None}, "unequal probabilities"),
        (drawn, {"strata": "truth"}, "not the one that the point was drawn from"),
        (drawn, {"areas": AREAS | {"crop": 5}}, "does not match the strata"),
        (drawn, {"area_unit": "ha"}, "needs a ground area"),
        (drawn, {"level": 95}, "level"),
        (drawn, {"mapped": "maped"}, "Did you mean 'mapped'"),
        (from_elsewhere, {"areas": {"forest": 1, "crop": 1}}, "no area for the sample's strata"),
        (from_elsewhere, {"areas": AREAS | {"bog": 5}}, "observation in the strata 'bog'"),
        (from_elsewhere, {"areas": AREAS | {"Crop": 5}}, "each stratum once"),
        (from_elsewhere, {"areas": AREAS | {"crop": -5}}, "positive numbers"),
        (lambda: from_elsewhere().drop(columns="stratum"), {}, "no column 'stratum'"),
    ],
)
def test_bad_input_is_refused(sample, options, message):
    with pytest.raises(ValueError, match=message):
        tables(sample(), **options)


@pytest.mark.parametrize("by", [None, "side"])
@pytest.mark.parametrize("mapped", ["mapped", None])
@pytest.mark.parametrize("kind", ["cover", "height"])
def test_every_kind_of_assessment_describes_and_draws_itself(kind, mapped, by):
    checked = gs.assess_map(drawn(kind)[2:], observed="truth", mapped=mapped, by=by, level=0.9)
    assert "design-based" in checked.title
    assert checked.title in repr(checked)
    narrative = checked._narrative()
    assert "90% interval" in narrative.findings[0]
    for fact in ("100 points", "seed 0", "nearest neighbour", "for 2 points"):
        assert fact in " ".join(narrative.method)
    assert "2 deleted" in " ".join(narrative.limits)
    assert all(not table.empty for table in checked._tables().values())
    assert all(draw().has_data() for draw in checked._pictures())


@pytest.mark.parametrize("codes", [np.arange(30), [f"1.{n}" for n in range(1, 9)]])
def test_mapped_classes_stay_classes_when_they_come_back_as_numbers(codes):
    domain = points().assign(cover=pd.Categorical(np.resize(codes, 2_000)))
    sample = through_csv(gs.design_sample(domain, 90, mapped="cover", random_state=0))
    assert len(gs.assess_map(sample, observed="cover").classes) == len(codes)


def test_a_sample_of_classes_also_estimates_a_quantity():
    sample = drawn().assign(truth=points()["true_height"].round())
    mean = tables(sample, mapped=None).loc["mean", "estimate"]
    assert mean == pytest.approx(np.average(sample["truth"], weights=sample["area"]))


def test_zones_and_within_may_count_longitude_from_another_meridian():
    x, y = np.random.default_rng(0).uniform([178, -19], [182, -15], (200, 2)).T
    domain = gpd.GeoDataFrame(
        {"truth": "reef"}, range(200), geometry=gpd.points_from_xy(x, y), crs=4326
    )
    halves = gpd.GeoSeries(
        [shapely.box(178, -19, 180, -15), shapely.box(-180, -19, -178, -15)], crs=4326
    )
    sample = gs.design_sample(domain, 40, within=halves, random_state=0)
    assert tables(sample, by=halves)["estimate"].sum() == pytest.approx(200)
    assert "Outside" not in notes(sample, by=halves)
    east = (sample.geometry.x > 180).sum()
    assert f"Outside every zone: {east} labelled points" in notes(sample, by=halves[:1])


def test_zone_labels_are_kept_as_they_are():
    zones = ["001", "01", "1.1", "1.10"]
    assert tables(drawn("height"), by=zones * 25).index.levels[0].tolist() == zones


def test_percent_cover_in_steps_is_a_quantity():
    domain = points().assign(steps=lambda rows: (3 * rows["height"]).round(-1))
    sample = gs.design_sample(domain, 100, mapped="steps", random_state=0)
    sample["truth"] = (3 * sample["true_height"]).round()
    assert "rmse" in tables(sample).index
    sample["truth"] = sample["truth"].round(-1)
    assert "rmse" in tables(sample, categorical=False).index
    assert gs.assess_map(
        sample, observed=sample["true_height"].round(), mapped=None, categorical=True
    ).classes


def test_equal_values_give_no_interval_rather_than_one_without_width():
    sample = drawn("height")
    sample.loc[sample["side"] == "west", "truth"] = 0
    mean = tables(sample, by="side").loc["west", "mean"]
    assert mean["estimate"] == 0
    assert mean[["std_err", "low", "high"]].isna().all()
    assert "no interval" in notes(sample, by="side")
    assert "no interval" in gs.assess_map(sample.assign(y=0.5), observed="y", mapped=None).title
