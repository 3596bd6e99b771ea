"""Alpha bands, which mask the other bands and are not features themselves."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from geosample.raster.bands import Band
from geosample.raster.gaps import sampled_windows

_NAME = re.compile(r"(alpha|mask|transparency)([ _]?(band|channel|mask))?", re.I)
_OPAQUE = [1, *(2**bits - 1 for bits in (8, 10, 11, 12, 14, 15, 16))]
_CHECKED_CELLS = 2**21


def may_be_alpha(name: str | None) -> bool:
    """GDAL tags the last of four byte bands as alpha by default. A name like "nir" overrides it."""
    return not name or bool(_NAME.fullmatch(name))


def with_alpha_as_mask(bands: Sequence[Band]) -> list[Band]:
    """Turn each band tagged as alpha into a mask of its source's other bands, or into data."""
    if not any(band.is_alpha for band in bands):
        return list(bands)
    masks = [band for band in bands if band.is_alpha and _is_mask(band)]
    return [
        replace(
            band,
            masks=(*band.masks, *(mask.number for mask in masks if mask.source is band.source)),
            is_alpha=False,
        )
        for band in bands
        if band not in masks
    ]


def _is_mask(band: Band) -> bool:
    """Whether most of the band's non-zero cells are fully opaque."""
    shown = [np.empty(0)]
    for layers in sampled_windows([band], _CHECKED_CELLS):
        shown.append(layers[band.number][layers[band.number] > 0])
    values = np.concatenate(shown)
    opaque = [255] if band.dtype == np.uint8 else _OPAQUE
    return not len(values) or (values.max() in opaque and np.mean(values == values.max()) >= 0.5)
