"""Web maps in headless Chromium, with Debian's copy of Leaflet (libjs-leaflet)."""

import html
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import folium
import numpy as np
import pytest
from matplotlib.colors import to_hex
from sklearn.linear_model import Ridge

import geosample as gs
from geosample.plotting.maps import ROLES
from tests.support import scattered

LEAFLET = Path("/usr/share/javascript/leaflet")
CHROMIUM = shutil.which("chromium")
FLAGS = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]
FLAGS += ["--disable-background-networking", "--disable-component-update"]
FLAGS += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
UNSAFE = "<img src=x onerror=alert(1)>`${a}`{{7*7}}</script>&amp;"

# Records what a reader sees in each view, after pointing at a row and clicking it.
INSPECT = """<script>addEventListener("load", () => {
  const texts = (query) => [...document.querySelectorAll(query)].map((e) => e.textContent.trim());
  const rows = Object.values(window).find((value) => value instanceof L.GeoJSON).getLayers();
  const menu = document.querySelector(".fold-legend select");
  const view = () => {
    rows[0].fire("mouseover", {}, true).fire("mouseout", {}, true);
    const fills = rows.map((row) => row.getElement().getAttribute("fill"));
    return { fills, legend: texts(".fold-legend div div") };
  };
  const views = [view()];
  for (let n = 0; menu && n < Math.min(menu.length, 3); n++) {
    menu.selectedIndex = n;
    menu.dispatchEvent(new Event("change"));
    views.push(view());
  }
  rows[0].openPopup().openTooltip();
  const layers = texts(".leaflet-control-layers-overlays label");
  const [popup, tooltip] = [texts(".leaflet-popup-content"), texts(".leaflet-tooltip")];
  const seen = { views, layers, popup, tooltip, menu: texts("option"), errors };
  parent.postMessage([name, { ...seen, images: document.images.length }], "*");
})</script>"""

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not (CHROMIUM and LEAFLET.exists()), reason="needs Chromium and Leaflet"),
]


def offline(web_map):
    page = re.sub(r'<script src="http.*?</script>|<link .*?>', "", web_map.get_root().render())
    head = f'<script src="{LEAFLET.as_uri()}/leaflet.js"></script>'
    head += f'<link rel="stylesheet" href="{LEAFLET.as_uri()}/leaflet.css">'
    head += "<script>errors = []; onerror = (message) => errors.push(message)</script>"
    return page.replace("<head>", f"<head>{head}", 1)


@pytest.fixture(scope="module")
def folds():
    data = scattered().replace({"kind": {"a": UNSAFE}})
    return {
        "blocks": gs.spatial_block_cv(data, n_splits=14, buffer="4 km", random_state=0),
        "holdout": gs.spatial_holdout(data, buffer="6 km", random_state=0),
        "names": gs.Folds.from_labels(data, "kind"),
        "leave-one-out": gs.vfold_cv(data, n_splits=None),
    }


@pytest.fixture(scope="module")
def seen(folds, tmp_path_factory):
    """What the browser shows for each map. One page has them all, to start it only once."""
    maps = {name: each.explore(tiles=None, popup=True) for name, each in folds.items()}
    maps["extended"] = folds["blocks"].explore(tiles=None)
    scattered(5).explore(m=maps["extended"], name="Mine", tooltip=False)
    maps["own control"] = folds["blocks"].explore(tiles=None, legend=False)
    folium.LayerControl().add_to(maps["own control"])
    result = gs.evaluate(Ridge(), scattered(), folds["blocks"], target="u", features="v")
    maps["scores"] = result.explore("rmse", tiles=None, popup=True, legend=False)
    folder = tmp_path_factory.mktemp("web_maps")
    page = """<pre></pre><script>seen = {}; onmessage = ({ data }) => {
        seen[data[0]] = data[1]; document.querySelector("pre").textContent = JSON.stringify(seen);
    }</script>"""
    for number, (name, web_map) in enumerate(maps.items()):
        (folder / f"{number}.html").write_text(offline(web_map) + INSPECT, encoding="utf-8")
        page += f'<iframe name="{name}" src="{number}.html" width=800 height=600></iframe>'
    (folder / "index.html").write_text(page)
    command = [CHROMIUM, *FLAGS, f"--user-data-dir={folder}/profile", "--virtual-time-budget=5000"]
    command += ["--dump-dom", (folder / "index.html").as_uri()]
    dom = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=120).stdout
    found = json.loads(html.unescape(re.search("<pre>(.*?)</pre>", dom)[1]))
    assert {name: each["errors"] for name, each in found.items()} == {name: [] for name in maps}
    return found


def assert_shows_roles(view, fold):
    fills = np.array(view["fills"])
    rows = {"Test": fold.test, "Excluded": fold.excluded, "Training": fold.train}
    assert view["legend"] == [f"⬤ {role} ({len(own)})" for role, own in rows.items()]
    assert [set(fills[own]) for own in rows.values()] == [{to_hex(ROLES[role])} for role in rows]
    assert len(set(fills)) == 3


def test_more_than_ten_folds_have_a_legend(seen, folds):
    first, again = seen["blocks"]["views"][:2]
    assert first == again
    assert first["legend"] == [f"⬤ {fold}" for fold in range(14)]
    pairs = set(zip(folds["blocks"].labels(), first["fills"], strict=True))
    assert len(pairs) == len(set(first["fills"])) == 14
    assert seen["leave-one-out"]["menu"] == ["All folds", *(f"Fold {n}" for n in range(0, 150, 2))]


def test_the_menu_shows_training_test_and_excluded_rows(seen, folds):
    assert_shows_roles(seen["blocks"]["views"][2], folds["blocks"][0])
    assert_shows_roles(seen["blocks"]["views"][3], folds["blocks"][1])


def test_a_single_split_opens_on_its_training_test_and_excluded_rows(seen, folds):
    assert_shows_roles(seen["holdout"]["views"][0], folds["holdout"][0])
    assert seen["holdout"]["views"][1]["legend"] == ["⬤ 0", "⬤ In no fold"]


def test_there_is_one_layer_control_with_every_layer(seen):
    assert seen["blocks"]["layers"] == seen["own control"]["layers"] == ["Rows", "Blocks"]
    assert seen["extended"]["layers"] == ["Rows", "Blocks", "Mine"]
    assert seen["scores"]["layers"] == ["Scores"]


def test_popups_and_tooltips_show_only_the_fields(seen, folds):
    expected = [f"fold {folds['blocks'].labels()[0]}row 0"]
    assert seen["blocks"]["popup"] == expected
    assert set(seen["blocks"]["tooltip"]) == set(expected)
    assert re.fullmatch(r"fold 0.*rmse [\d.]+.*", seen["scores"]["popup"][0])
    assert "about" not in seen["scores"]["popup"][0]


def test_names_stay_text(seen):
    assert seen["names"]["views"][0]["legend"] == [f"⬤ {UNSAFE}", "⬤ b"]
    assert seen["names"]["menu"][1] == f"Fold {UNSAFE}"
    assert seen["names"]["images"] == 0
