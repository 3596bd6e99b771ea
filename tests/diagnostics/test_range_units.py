"""A range keeps its unit, and so does a length computed from it."""

import copy
import math
import pickle
from functools import cache

import numpy as np
import pandas as pd
import pytest

import geosample as gs
from geosample.space.units import FOOT, Unit
from tests.support import reference

FEET = Unit("ft", FOOT)
IN_FEET = "+proj=aea +lat_0=23 +lon_0=-96 +lat_1=29.5 +lat_2=45.5 +datum=NAD83 +units=ft"


@cache
def ranges(crs=5070):
    data = reference("survey").to_crs(crs).assign(flat=1.0, squared=lambda d: d["patchy"] ** 2)
    return gs.autocorrelation_range(data, ["patchy", "squared", "flat"], max_lag="90 km")


ON_A_RANGE = [
    *(lambda r: r * 2, lambda r: 2 * r, lambda r: r / 2, lambda r: r + r, lambda r: sum([r, r])),
    *(lambda r: 1e6 - r, lambda r: r // 1000 * 1000, lambda r: abs(-r), lambda r: r - r % 100),
    *(round, lambda r: round(r, -3), math.ceil, lambda r: np.ceil(r / 1000) * 1000),
    *(
        lambda r: np.float64(2) * r,
        lambda r: r * np.int64(2),
        lambda r: np.int8(2) * r,
        lambda r: np.float32(2) * r,
        lambda r: np.float64(2) + r,
    ),
    *(lambda r: np.round(r, -3), lambda r: np.maximum(r, 1), lambda r: np.clip(r, 0, 1e6)),
    *(np.mean, np.max, copy.deepcopy, lambda r: pickle.loads(pickle.dumps(r))),
]
ON_THE_TABLE = [
    *(lambda t: t.loc["patchy", "range"], lambda t: t.at["patchy", "range"]),
    *(lambda t: t.loc["patchy"]["range"], lambda t: t["range"].iloc[0], lambda t: t.iloc[0, 0]),
    *(lambda t: t["range"].max(), lambda t: t["range"].min(), lambda t: np.max(t["range"])),
    *(lambda t: t["range"].median(), lambda t: t["range"].mean(), lambda t: t["range"].sum()),
    *(lambda t: (t["range"] * 2).max(), lambda t: (2 * t["range"])["patchy"]),
    *(lambda t: t["range"].round(-3).max(), lambda t: np.ceil(t["range"]).max()),
    *(lambda t: t["range"].quantile(0.5), lambda t: t["range"].agg("median")),
    *(lambda t: max(t["range"].dropna()), lambda t: t["range"].tolist()[0]),
    *(lambda t: next(t.itertuples()).range, lambda t: t["range"].fillna(5.0).min()),
    *(lambda t: t.sort_values("range")["range"].iloc[0], lambda t: t["range"].clip(0, 1e6).max()),
    *(lambda t: t.max(numeric_only=True)["range"], lambda t: dict(t["range"])["patchy"]),
    *(
        lambda t: pd.concat([t, t])["range"].max(),
        lambda t: t["range"].apply(lambda r: r * 2).max(),
    ),
    *(
        lambda t: t.groupby("unit")["range"].median().iloc[0],
        lambda t: t["range"].nlargest(1).iloc[0],
    ),
    lambda t: pickle.loads(pickle.dumps(t))["range"].max(),
]


@pytest.mark.parametrize("compute", ON_A_RANGE)
def test_arithmetic_keeps_the_unit(compute):
    reach = ranges()["range"]["patchy"]
    assert FEET.parse("size", compute(reach)) == pytest.approx(compute(float(reach)) / FOOT)


@pytest.mark.parametrize("compute", ON_THE_TABLE)
def test_the_table_keeps_the_unit(compute):
    expected = compute(ranges().astype({"range": float})) / FOOT
    assert FEET.parse("size", compute(ranges())) == pytest.approx(expected)


@pytest.mark.parametrize("compute", ON_THE_TABLE)
def test_a_table_in_feet_never_turns_to_metres(compute):
    expected = compute(ranges(IN_FEET).astype({"range": float})) * FOOT
    assert Unit().parse("size", compute(ranges(IN_FEET))) == pytest.approx(expected)


def test_blocks_on_data_in_feet():
    data = reference("survey")
    reach = gs.variogram(data, "patchy").require_range()
    blocks = gs.spatial_block_cv(data.to_crs(IN_FEET), cellsize=reach / 2).blocks
    assert blocks.area[0] == pytest.approx((float(reach) / 2 / FOOT) ** 2)
    with pytest.raises(ValueError, match="cellsize must be a distance"):
        gs.spatial_block_cv(data, cellsize=ranges()["range"]["flat"])


def test_ranges_in_two_units_combine():
    metres, feet = ranges()["range"]["patchy"], ranges(IN_FEET)["range"]["patchy"]
    assert metres / feet == pytest.approx(1, rel=1e-3)
    assert float(metres + feet) == pytest.approx(2 * float(metres), rel=1e-3)
    assert feet < 2 * metres
    both = pd.concat([ranges(), ranges(IN_FEET)])["range"]["patchy"]
    assert Unit().parse("size", both.median()) == pytest.approx(float(metres), rel=1e-3)


def test_the_column_acts_as_floats(tmp_path):
    table, plain = ranges(), ranges().astype({"range": float})
    for use in (
        *(np.isnan, np.log, pd.Series.isna, pd.Series.describe, pd.Series.rank, pd.Series.cumsum),
        *(pd.Series.std, pd.Series.argmax, pd.Series.to_numpy, pd.Series.unique, np.nanmax),
        *(lambda c: c > 100, lambda c: c.between(1, 1e6), lambda c: c / c, pd.to_numeric),
        *(lambda c: c.to_frame().round(1), lambda c: c.to_frame().describe(), lambda c: c == c),
    ):
        ours, theirs = (np.asarray(use(t["range"]), dtype=float) for t in (table, plain))
        np.testing.assert_allclose(ours, theirs)
    for write in (pd.DataFrame.to_csv, pd.DataFrame.to_json, repr):
        assert write(table) == write(plain)
    table.to_parquet(tmp_path / "ranges.parquet")
    assert pd.read_parquet(tmp_path / "ranges.parquet")["range"].equals(plain["range"])
    assert len(table["range"].plot.bar().patches) == 3
