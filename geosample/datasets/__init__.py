"""Data to learn and test with: a simulated landscape, and real forest plots."""

from geosample.datasets.forested import fetch_forested
from geosample.datasets.landscape import Landscape, make_landscape

__all__ = ["Landscape", "fetch_forested", "make_landscape"]
