"""Tables as people save them give the clean table, or a message that names the cause."""

from pathlib import Path

import numpy as np
import pytest

import geosample as gs

CLEAN = "lon,lat,depth,code,site\n15.125,45.5,1.25,007,a\n15.5,45.75,1000,008,b c\n16,46,,009,é\n"
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")


def read(text, crs="4326", **options):
    Path("in.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return gs.read_points("in.csv", crs=crs, **options)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        SEMICOLONS,
        SEMICOLONS.replace("1000", "1.000,0"),
        CLEAN.replace("1000", '"1,000"'),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace(",,", ",NA,"),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("lon,lat,depth", " LON ,Lat, Depth"),
        CLEAN.replace("\n", "\n\n,,,,\n"),
        CLEAN.replace("\n", ",,\n"),
        "Survey of 2026, spring\n\n" + CLEAN,
        "Coordinates,lon,lat,,\n" + CLEAN,
        '"' + SEMICOLONS.replace(";", '","').replace("\n", '"\n"')[:-1],
        CLEAN.replace("b c", "b\u00a0c"),
        "sep=;\n" + SEMICOLONS,
    ],
)
def test_same_table(text):
    data = read(text).rename(columns=str.lower)
    assert data.get_coordinates().to_numpy().tolist() == [[15.125, 45.5], [15.5, 45.75], [16, 46]]
    assert data["depth"].fillna(-1).tolist() == [1.25, 1000, -1]
    assert data[["code", "site"]].to_numpy().tolist() == [
        ["007", "a"],
        ["008", "b c"],
        ["009", "é"],
    ]
    assert len(data.columns) == 6


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("lon,lat\n", "no rows"),
        ("a,b\n1,2\n", "No line of in.csv names the coordinate columns"),
        (CLEAN + "15,5,45,5,1,2,x\n", "Line 5 of in.csv has 7 values where the header has 5"),
        (CLEAN + "15,45\n", "Line 5 of in.csv has 2 values"),
        (CLEAN + "Total,,3,,\n", r"'Total' \(line 5\)"),
        (CLEAN + "46.6,137,3,,Total\n", r"out of range.*line 5"),
        (CLEAN + ",,3,010,d\n", r"missing or infinite in 1 row \(line 5\)"),
        (CLEAN.replace(",a", ',"a'), "Line 2 of in.csv opens a quote"),
        (CLEAN.replace("code", "depth"), "two columns named 'depth'"),
        (CLEAN.encode("cp1252"), "not utf-8 text.*encoding"),
    ],
)
def test_named_causes(text, message):
    with pytest.raises(ValueError, match=message):
        read(text)


def test_a_heading_may_run_over_two_lines():
    data = read('"depth\n(m)",lon,lat\n3,1,2\n')
    assert data["depth (m)"].to_dict() == {3: 3}


def test_options_resolve_ambiguous_values():
    text = "E;N;mass\n500000;5000000;1,234\n"
    with pytest.raises(ValueError, match="'mass' is ambiguous"):
        read(text, "32633", x="e", y="n")
    assert read(text, "32633", x="e", y="n", decimal=",")["mass"].tolist() == [1.234]
    assert read(text, "32633", x="e", y="n", decimal=".")["mass"].tolist() == [1234]
    assert read(CLEAN.encode("cp1252"), encoding="cp1252")["site"].iloc[-1] == "é"


def test_labels_that_look_like_numbers_or_gaps_stay_apart():
    data = read("x,y,plot,land\n1,1,1.1,NA\n2,2,1.10,ZA\n", labels=["Plot"])
    assert data[["plot", "land"]].to_numpy().tolist() == [["1.1", "NA"], ["1.10", "ZA"]]


@pytest.mark.parametrize(("separator", "mark"), [",.", ";,", "\t.", " ."])
def test_long_numbers_are_read_exactly(separator, mark):
    values = np.random.default_rng(0).normal(size=300) * np.logspace(-25, 25, 300)
    cells = [np.format_float_positional(value, trim="0").replace(".", mark) for value in values]
    lines = [["x", "y", "value"], *(["1", "2", cell] for cell in cells)]
    assert read("\n".join(map(separator.join, lines)))["value"].tolist() == values.tolist()


@pytest.mark.parametrize(
    ("usual", "late", "expected"),
    [
        ("1.5", "NA ", -1),
        ("1.5", '"1,000.5"', 1000.5),
        ("1.5", '"2.5\n"', 2.5),
        ("1.5", "<0.1", "<0.1"),
        ("1.5", "inf", "inf"),
        ("1.5", "TRUE", "TRUE"),
        ("15", "007", "007"),
        ("15", "1_000", "1_000"),
        ("15", "9007199254740993", "9007199254740993"),
        ("15", "2.5", 2.5),
    ],
)
def test_a_late_value_that_differs_from_the_first_rows(usual, late, expected):
    data = read("x,y,value\n" + f"1,2,{usual}\n" * 250 + f"1,2,{late}\n3,4,{usual}\n")
    value = data["value"].iloc[-2]
    assert (-1 if value != value else value) == expected
    assert data.index[-1] == 253 + late.count("\n")


def test_a_late_code_stays_text_after_one_label_with_a_decimal_point():
    data = read("x,y,plot\n1,2,2.1\n" + "1,2,7\n" * 250 + "1,2,007\n")
    assert data["plot"].iloc[-2:].tolist() == ["7", "007"]
