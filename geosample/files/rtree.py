"""A layer's spatial index, packed all at once. GDAL adds a row at a time, five times as slowly.

The pages are those of SQLite's R*Tree module, filled by sort-tile-recursive packing.
"""

import math
import sqlite3

import numpy as np

from geosample.core.arrays import Array
from geosample.files.bulk import insert

_CELL = np.dtype([("id", ">i8"), ("box", ">f4", 4)])  # A box is min x, max x, min y, max y.
_HEADER_BYTES = 4


def pack(db: sqlite3.Connection, tree: str, bounds: Array) -> None:
    """Fill an empty tree from shapely's `bounds`, of features numbered from 1."""
    (page_bytes,) = db.execute(f'SELECT length(data) FROM main."{tree}_node"').fetchone()
    capacity = (page_bytes - _HEADER_BYTES) // _CELL.itemsize
    fields = {"names": ["depth", "size", "cells"], "formats": [">u2", ">u2", (_CELL, capacity)]}
    page = np.dtype({**fields, "itemsize": page_bytes})  # type: ignore[call-overload]
    db.execute(f'DELETE FROM main."{tree}_node"')
    ids, boxes, depth, first = np.arange(1, len(bounds) + 1), _widened(bounds), 0, 2
    while True:
        n_nodes = math.ceil(len(ids) / capacity)
        is_root = n_nodes == 1
        nodes = np.array([1]) if is_root else np.arange(first, first + n_nodes)
        order = _tiled(boxes, n_nodes, capacity)
        boxes, starts = boxes.take(order, axis=0), np.arange(0, len(ids), capacity)
        cells = np.zeros(n_nodes * capacity, _CELL)
        cells["id"][: len(ids)], cells["box"][: len(ids)] = ids[order], boxes
        pages = np.zeros(n_nodes, page)
        pages["depth"], pages["size"] = depth * is_root, np.diff(starts, append=len(ids))
        pages["cells"] = cells.reshape(n_nodes, capacity)
        insert(db, f"{tree}_node", {"nodeno": nodes, "data": pages.view(f"V{page_bytes}")})
        owners = np.empty_like(ids)
        owners[order] = nodes.repeat(capacity)[: len(ids)]
        # Left to itself, SQLite numbers the rows from 1, as the features are.
        if depth:
            insert(db, f"{tree}_parent", {"nodeno": ids, "parentnode": owners})
        else:
            insert(db, f"{tree}_rowid", {"nodeno": owners})
        if is_root:
            return
        lows, highs = (extreme.reduceat(boxes, starts) for extreme in (np.minimum, np.maximum))
        boxes = np.where([True, False, True, False], lows, highs)
        ids, depth, first = nodes, depth + 1, first + n_nodes


def _widened(bounds: Array) -> Array:
    """In single precision, rounded outwards."""
    boxes = bounds.astype(np.float32).take([0, 2, 1, 3], axis=1)
    return np.nextafter(boxes, np.array([-np.inf, np.inf] * 2, np.float32), out=boxes)


def _tiled(boxes: Array, n_nodes: int, capacity: int) -> Array:
    """An order in which each run of `capacity` boxes is compact: strips by x, and by y in each."""
    order = np.argsort(boxes[:, 0] / 2 + boxes[:, 1] / 2)
    y, per_strip = boxes[:, 2] / 2 + boxes[:, 3] / 2, capacity * math.ceil(math.sqrt(n_nodes))
    strips = np.split(order, range(per_strip, len(order), per_strip))
    return np.concatenate([strip[np.argsort(y[strip])] for strip in strips])
