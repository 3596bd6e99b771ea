"""The methods paragraph of a paper."""

import platform
from collections import Counter
from importlib.metadata import version

from geosample.evaluation.views.narrative import ModelSentence, UseSentence
from geosample.reporting.items import Contents, Item, as_items

_LIBRARIES = {"geopandas": "GeoPandas", "scikit-learn": "scikit-learn"}


def methods(results: Contents) -> str:
    """Describe what was done, in a paragraph for a paper.

    The folds, rasters, CRS, seeds, models with their preprocessing, metrics, software versions and
    citations are all read from the results.

    Parameters
    ----------
    results : result, DataFrame or figure, or a list or dict of them
        As in `report`, in the order to describe them. The keys of a dict label results of the same
        kind.

    Returns
    -------
    str

    See Also
    --------
    report : A page with this paragraph, and the tables and pictures.

    Examples
    --------
    >>> plots = gs.datasets.make_landscape().sample(200)
    >>> gs.methods(gs.spatial_block_cv(plots, cellsize="50 km", n_splits=5, random_state=0))
    'The 200 rows, in EPSG:32633 (WGS 84 / UTM zone 33N), were split into 5 block folds (cells of
    50 km, seed 0). The analysis used geosample ...'
    """
    return paragraph(as_items(results))


def paragraph(items: list[Item]) -> str:
    every = [sentence for item in items for sentence in item.narrative.method]
    has_one_model = len({s.key for s in every if isinstance(s, ModelSentence)}) == 1
    kinds = Counter(item.kind for item in items)
    parts, said = [], set()
    for item in items:
        label = f"{item.name}: " if item.is_named and kinds[item.kind] > 1 else ""
        for sentence in item.narrative.method:
            key = sentence.key if isinstance(sentence, ModelSentence) else sentence
            if key in said:
                continue
            said.add(key)
            text = (
                sentence.unnamed
                if isinstance(sentence, UseSentence) and has_one_model
                else sentence
            )
            parts.append(label + text)
            label = ""
    return " ".join([*parts, _software()])


def _software() -> str:
    libraries = ", ".join(f"{name} {version(package)}" for package, name in _LIBRARIES.items())
    return (
        f"The analysis used geosample {version('geosample-cv')}, with {libraries} and Python "
        f"{platform.python_version()}."
    )
