"""One self-contained HTML page."""

import base64
import datetime
import io
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from geosample import plotting
from geosample.core.aliases import FilePath
from geosample.core.columns import is_geometry
from geosample.core.result import Result, number
from geosample.files.atomic import check_replaceable, replacing
from geosample.reporting.methods import as_results, combined, paragraph

_MAX_ROWS = 60


def report(
    results: Result | Sequence[Result],
    path: FilePath,
    *,
    title: str | None = None,
    overwrite: bool = False,
) -> None:
    """Write results to one HTML page, which opens offline and prints.

    It starts with how good the model or map is, how that was measured, and where it does not
    apply. Each result's table and pictures follow.

    Parameters
    ----------
    results : a result or a list of them
        Folds, evaluations, comparisons, maps, diagnostics and the like, in the order to show them.
    path : str or Path
        A ``.html`` file.
    title : str, optional
        By default that of the last result.
    overwrite : bool
        Replace the file if it exists.

    Returns
    -------
    None

    See Also
    --------
    methods : The paragraph on how it was measured, as text.

    Examples
    --------
    >>> from sklearn.linear_model import Ridge
    >>> plots = gs.datasets.make_landscape().sample(200)
    >>> folds = gs.spatial_block_cv(plots, n_splits=5, random_state=0)
    >>> result = gs.evaluate(Ridge(), plots, folds, target="biomass", features=["rainfall"])
    >>> gs.report([folds, result], "report.html")
    """
    from jinja2 import Environment, PackageLoader, StrictUndefined

    listed, target = as_results(results), Path(path).expanduser()
    check_page(target, overwrite)
    maps_first = sorted(listed, key=lambda result: not result._is_map)
    templates = Environment(
        loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined
    )
    page = templates.get_template("page.html").render(
        title=listed[-1].title if title is None else title,
        date=datetime.date.today().isoformat(),
        quality=combined(maps_first).quality,
        limits=combined(maps_first).limits,
        method=paragraph(combined(listed)),
        sections=[_section(result) for result in listed],
    )
    with replacing(target, overwrite) as draft:
        draft.write_text(page, encoding="utf-8")


def check_page(path: Path, overwrite: bool) -> None:
    if path.suffix.lower() not in (".html", ".htm"):
        raise ValueError(f"{path.name} must be a web page, with a name ending in .html.")
    check_replaceable(path, overwrite)


def _section(result: Result) -> dict[str, Any]:
    table = pd.DataFrame(result.summary())
    table = table.loc[:, [not is_geometry(values) for _, values in table.items()]]
    shown = table.head(_MAX_ROWS).dropna(axis=1, how="all")
    return {
        "title": result.title,
        "notes": result.notes,
        "keys": [name or "" for name in shown.index.names],
        "columns": list(shown.columns),
        "rows": [
            (key if shown.index.nlevels > 1 else [key], map(_cell, cells))
            for key, *cells in shown.itertuples(name=None)
        ],
        "n_more": len(table) - len(shown),
        "pictures": [_picture(draw) for draw in result._pictures()],
    }


def _cell(value: Any) -> str:
    if value is None or value is pd.NA or value != value:
        return "\N{EN DASH}"
    if isinstance(value, float) and np.isfinite(value):
        return number(value, 3)
    return f"{value:,}" if type(value) is int else str(value)


def _picture(draw: Callable[[], Any]) -> dict[str, str]:
    picture = io.BytesIO()
    caption = plotting.saving.save(draw, picture, format="png", dpi=130)
    return {"caption": caption, "data": base64.b64encode(picture.getvalue()).decode()}
