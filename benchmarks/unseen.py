"""The map error on landscapes that had no part in choosing the method or its constants.

    python benchmarks/unseen.py FOLDER

The folder holds three regions of the NCEAS benchmark (Elith et al. 2020), as for presence.py. The
designs, models and metrics are those of accuracy.py. To keep this test independent, never choose a
constant or a method by its results.
"""

import argparse
import json
import warnings
from collections.abc import Iterator
from pathlib import Path

import pandas as pd
import sklearn
from accuracy import kinds_of_case, print_designs, run_case, with_own_intervals
from landscapes import Landscape, in_rounds, run_study

import geosample as gs

# Columns of the regions' random background points, each predicted from the other numeric columns.
_MAPS = {
    "CAN": {"ontveg": "vegetation", "alt": "column"},
    "NSW": {"vegsys": "vegetation", "soildepth": "column"},
    "AWT": {"bc12": "column"},
}
_LEAST_PREVALENCE = 0.1
_SEED = 10_700_000


def unseen_landscapes(folder: Path) -> Iterator[Landscape]:
    regions = json.loads((folder / "index.json").read_text(encoding="utf-8"))["regions"]

    def landscape(region: str, table: pd.DataFrame, target: str, kind: str) -> Landscape:
        about, has_classes = regions[region], kind != "column"
        features = [f for f in about["features"] if f not in (target, *about["categorical"])]
        rows = table[["x", "y", *features]].astype(float)
        rows["target"] = table[target].astype(int if has_classes else float)
        places = gs.project(gs.from_xy(rows, x="x", y="y", crs=about["crs"]))
        return Landscape(f"{region} {target}", places, features, has_classes, kind)

    for region, targets in _MAPS.items():
        background = pd.read_parquet(folder / f"{region}_bg.parquet")
        for target, kind in targets.items():
            yield landscape(region, background, target, kind)
    # The other surveys have too few sites to give the truth.
    survey = pd.read_parquet(folder / "CAN_test.parquet").drop_duplicates(["x", "y"])
    for species in regions["CAN"]["tests"]["CAN_test.parquet"]["species"]:
        if survey[species].mean() >= _LEAST_PREVALENCE:
            yield landscape("CAN", survey, species, "birds")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="the folder disdat, with its index.json")
    parser.add_argument("--cases", type=int, default=240, help="the number for each kind of target")
    parser.add_argument("--csv", help="also write each case's results to this file")
    options = parser.parse_args()
    sklearn.set_config(skip_parameter_validation=True)
    warnings.simplefilter("ignore", UserWarning)  # About rare classes that lie in one fold.
    lands, cases = list(unseen_landscapes(options.folder)), []
    for at, kind in enumerate(["vegetation", "birds", "column"], 1):
        kinds = kinds_of_case([land for land in lands if land.kind == kind])
        first_seed = _SEED + 1_000_000 * at
        cases += in_rounds(kinds["classes"] + kinds["numbers"], options.cases, first_seed)
    rows = run_study(cases, lambda *case: run_case(*case, refit=False), options.csv)
    print_designs(with_own_intervals(rows), ["task sample", "task target", "task design"])


if __name__ == "__main__":
    main()
