"""Frames and arrays in, Axes out. Each module loads on first use, and matplotlib with it."""

from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from geosample.plotting import (
        charts,
        comparison,
        curves,
        interactive,
        maps,
        models,
        panels,
        rasters,
        saving,
        scores,
        selection,
        time,
    )

__all__ = [
    "charts",
    "comparison",
    "curves",
    "interactive",
    "maps",
    "models",
    "panels",
    "rasters",
    "saving",
    "scores",
    "selection",
    "time",
]


def __getattr__(name: str) -> ModuleType:
    if name not in __all__:
        raise AttributeError(name)
    return import_module(f"{__name__}.{name}")
