"""One self-contained HTML page."""

import datetime
from pathlib import Path
from typing import Any

from geosample.core.aliases import FilePath
from geosample.core.result import Result
from geosample.files.atomic import check_replaceable, replacing
from geosample.reporting import images, tables
from geosample.reporting.items import Contents, Item, UserFigure, as_items
from geosample.reporting.methods import paragraph
from geosample.reporting.overview import overview


def report(
    results: Contents, path: FilePath, *, title: str | None = None, overwrite: bool = False
) -> None:
    """Write results to one HTML page, which opens offline and can be printed.

    The first screen has the map, one score with its interval, and where not to trust the map. Each
    result's figures and tables follow, and then the methods paragraph.

    Parameters
    ----------
    results : result, DataFrame or figure, or a list or dict of them
        Maps, assessments, evaluations, folds and other results, in the order to show them. The
        keys of a dict are the headings. The first map is the one on the first screen.
    path : str or Path
        A ``.html`` file.
    title : str, optional
        By default, that of the result on the first screen.
    overwrite : bool
        Replace the file if it exists.

    Returns
    -------
    None

    See Also
    --------
    methods : The methods paragraph, as text.

    Examples
    --------
    >>> from sklearn.linear_model import Ridge
    >>> plots = gs.datasets.make_landscape().sample(200)
    >>> folds = gs.spatial_block_cv(plots, n_splits=5, random_state=0)
    >>> result = gs.evaluate(Ridge(), plots, folds, target="biomass", features=["rainfall"])
    >>> gs.report({"Scores": result, "Intervals": result.intervals()}, "report.html")
    """
    from jinja2 import Environment, PackageLoader, StrictUndefined

    items, target = as_items(results), Path(path).expanduser()
    check_page(target, overwrite)
    first = overview(items)
    lead = first.lead.content
    picture = lead._lead_picture()
    if picture is None and first.lead.narrative.subject:
        picture = next(iter(lead._pictures()), None)
    templates = Environment(
        loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined
    )
    page = templates.get_template("page.html").render(
        title=lead._heading if title is None else title,
        date=datetime.date.today().isoformat(),
        overview=first,
        picture=picture and images.draw_lead(picture),
        sections=[_section(item) for item in items],
        methods=paragraph(items),
    )
    with replacing(target, overwrite) as draft:
        draft.write_text(page, encoding="utf-8")


def check_page(path: Path, overwrite: bool) -> None:
    if path.suffix.lower() not in (".html", ".htm"):
        raise ValueError(f"{path.name} must be a web page, with a name ending in .html.")
    check_replaceable(path, overwrite)


def _section(item: Item) -> dict[str, Any]:
    content = item.content
    figures = [images.of_figure(content.figure)] if isinstance(content, UserFigure) else []
    has_own_title = isinstance(content, Result) and not item.name.startswith(content.title)
    return {
        "name": item.name,
        "notes": [content.title] * has_own_title + content.notes,
        "pictures": figures + [images.draw(picture) for picture in content._pictures()],
        "tables": [tables.readable(*captioned) for captioned in content._tables().items()],
    }
