"""Render the XML templates in `templates/`. Users' text is escaped, and so stays text."""

import re
from functools import cache
from typing import Any

from geosample.files.styles import rgba

_FORBIDDEN_IN_XML = re.compile("[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]")


def render(template: str, **values: Any) -> str:
    text = _environment().get_template(f"{template}.j2").render(values)
    return _FORBIDDEN_IN_XML.sub("\ufffd", text)


@cache
def _environment() -> Any:
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("geosample.files"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["rgba"] = rgba
    return environment
