"""Coverage of 90% prediction intervals in a second year, after land near the plots was cleared.

Around half of the plots, or all of them, each place gets the features and the target of a random
place from the landscape's lowest third. The model is fitted once, on the first year.
"""

import numpy as np
import pandas as pd
from accuracy import MODELS, make_model
from landscapes import Landscape, print_table, read_options
from scipy.spatial import KDTree

import geosample as gs

_PLOTS, _OTHER_PLACES = 200, 2_500


def run_case(land: Landscape, design: str, share: float, seed: int) -> dict[str, float]:
    rng, columns = np.random.default_rng(seed), [*land.features, "target"]
    plots, others = land.draw(design, _PLOTS, seed)
    first = pd.concat([plots, others.head(_OTHER_PLACES)], ignore_index=True)
    xy = first.get_coordinates().to_numpy()
    along = xy[:_PLOTS] @ rng.normal(size=2)
    centres = xy[:_PLOTS][along <= np.quantile(along, share)]
    distances = KDTree(centres).query(xy)[0]
    is_cleared = distances <= np.quantile(distances, 0.25)
    lowest = others[others["target"] <= others["target"].quantile(1 / 3)]
    second = first.copy()
    donors = lowest.sample(is_cleared.sum(), replace=True, random_state=seed)
    second.loc[is_cleared, columns] = donors[columns].set_axis(second.index[is_cleared])

    model = make_model(MODELS[seed % len(MODELS)], classify=False)
    options = {"features": land.features, "layers": ["lower", "upper"], "random_state": seed}
    fitted, found = gs.fit_map(model, plots, first, target="target", **options), {}
    # Without the plots' own places, the domain gives no sign that they have changed.
    for name, domain in {"": second, ", change unseen": second[_PLOTS:]}.items():
        mapped = fitted.predict(domain)
        inside = domain["target"].between(mapped["lower"], mapped["upper"]).loc[_PLOTS:]
        found[f"cleared{name}"] = inside[is_cleared[_PLOTS:]].mean()
        found[f"elsewhere{name}"] = inside[~is_cleared[_PLOTS:]].mean()
    return found


def main() -> None:
    options, lands = read_options(__doc__, repeats=1)
    lands = [land for land in lands if land.kind == "original" and not land.has_classes]
    rows, seed = {}, options.seed
    for design in ("random", "clustered"):
        for share in (0.5, 1.0):
            seeds = range(seed, seed := seed + len(lands) * options.repeats)
            cases = zip(lands * options.repeats, seeds, strict=True)
            table = pd.DataFrame([run_case(land, design, share, each) for land, each in cases])
            rows[f"{design}, {share:.0%}"] = table.mean().map("{:.0%}".format).to_dict()
    print_table("design, plots cleared", rows)


if __name__ == "__main__":
    main()
