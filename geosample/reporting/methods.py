"""The methods paragraph of a paper."""

import platform
from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

from geosample.core.errors import listing
from geosample.core.result import Narrative, Result
from geosample.evaluation.views.narrative import ModelSentence, UseSentence

_LIBRARIES = {"geopandas": "GeoPandas", "scikit-learn": "scikit-learn"}


def as_results(given: Any) -> list[Result]:
    listed = list(given) if isinstance(given, list | tuple) else [given]
    if strangers := [type(item).__name__ for item in listed if not isinstance(item, Result)]:
        raise TypeError(
            "results must be a list of what geosample returns, such as folds, an evaluation or a "
            f"map; got {listing(strangers)}."
        )
    if not listed:
        raise ValueError("results is empty. Give at least one.")
    return listed


def combined(results: list[Result]) -> Narrative:
    """What all the results say, each thing once."""
    return sum((result._narrative() for result in results), Narrative())


def paragraph(narrative: Narrative) -> str:
    libraries = ", ".join(f"{name} {version(package)}" for package, name in _LIBRARIES.items())
    software = (
        f"The analysis used geosample {version('geosample-cv')}, with {libraries} and Python "
        f"{platform.python_version()}."
    )
    return " ".join([*_with_each_model_once(narrative.method), software])


def _with_each_model_once(sentences: Sequence[str]) -> list[str]:
    firsts = {s.key: s for s in reversed(sentences) if isinstance(s, ModelSentence)}
    return [
        s.unnamed if isinstance(s, UseSentence) and len(firsts) == 1 else s
        for s in sentences
        if not isinstance(s, ModelSentence) or s is firsts[s.key]
    ]


def methods(results: Result | Sequence[Result]) -> str:
    """Describe what was done, in a paragraph for a paper.

    The scheme, sizes, CRS, seed, model, metrics, versions and citations are all read from the
    results.

    Parameters
    ----------
    results : a result or a list of them
        Folds, evaluations, comparisons, maps, diagnostics and the like, in the order to tell them.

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
    return paragraph(combined(as_results(results)))
