"""Additions to folium maps: our scripts in `scripts/`, and a layer control."""

from importlib.resources import files
from typing import Any

import folium
from folium.template import Template


class Script(folium.MacroElement):
    """Calls the JavaScript function in a file with the map, the parent layer and some data."""

    _template = Template(
        "{% macro script(this, kwargs) %}"
        "document.addEventListener('DOMContentLoaded', () => ({{ this.function }})("
        "{{ this._parent._parent.get_name() }}, {{ this._parent.get_name() }}, "
        "{{ this.data | tojson }}));"
        "{% endmacro %}"
    )

    def __init__(self, file_name: str, data: dict[str, Any]) -> None:
        super().__init__()
        self.function = (files(__package__) / "scripts" / file_name).read_text(encoding="utf-8")
        self.data = data


class LateLayerControl(folium.LayerControl):
    """A layer control that also works if the user adds layers, or another control, after it."""

    _template = Template(
        "{% macro script(this, kwargs) %}"
        "document.addEventListener('DOMContentLoaded', () => L.control.layers("
        "{% for layers in [this.base_layers, this.overlays] %}{ "
        "{% for name, layer in layers.items() %}{{ name | e | tojson }}: {{ layer }}, {% endfor %}"
        "}, {% endfor %}{hideSingleBase: true}).addTo({{ this._parent.get_name() }}));"
        "{% endmacro %}"
    )

    def render(self, **kwargs: Any) -> Any:
        siblings = self._parent._children.values()
        if self is [child for child in siblings if isinstance(child, folium.LayerControl)][-1]:
            super().render(**kwargs)
