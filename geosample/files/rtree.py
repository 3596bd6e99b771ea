"""Build a layer's spatial index in one pass, by sort-tile-recursive packing.

GDAL's own builder takes eight times as long, and Ctrl-C cannot interrupt it. The page format is
that of SQLite's R*Tree module.
"""

import math
import sqlite3

import numpy as np

from geosample.core.arrays import Array, batches
from geosample.files.transplant import quoted

_CELL = np.dtype([("id", ">i8"), ("box", ">f4", 4)])  # A box is min x, max x, min y, max y.
_HEADER_BYTES = 4
_ROOT = 1
_ROWS_PER_STATEMENT = 100_000


def pack(db: sqlite3.Connection, tree: str, bounds: Array) -> None:
    """Fill the empty index `tree`. `bounds` are from shapely, for features numbered from 1."""
    nodes, parents, leaves = (quoted(f"{tree}_{end}") for end in ("node", "parent", "rowid"))
    (page_bytes,) = db.execute(f"SELECT length(data) FROM {nodes}").fetchone()
    capacity = (page_bytes - _HEADER_BYTES) // _CELL.itemsize
    indexed = np.flatnonzero(~np.isnan(bounds[:, 0]))  # Empty shapes have no entry.
    if not len(indexed):
        return
    db.execute(f"DELETE FROM {nodes}")
    ids, boxes, depth, first_node = indexed + 1, _rounded_outwards(bounds[indexed]), 0, _ROOT + 1
    while True:
        starts = np.arange(0, len(ids), capacity)
        is_root = len(starts) == 1
        numbers = np.arange(len(starts)) + (_ROOT if is_root else first_node)
        order = _tile_order(boxes, capacity)
        boxes = boxes.take(order, axis=0)
        pages = _pages(ids[order], boxes, capacity, page_bytes, depth if is_root else 0)
        records = zip(numbers.tolist(), pages, strict=True)
        db.executemany(f"INSERT INTO {nodes} VALUES (?, ?)", records)
        node_of = np.empty_like(ids)
        node_of[order] = numbers.repeat(capacity)[: len(ids)]
        _insert_pairs(db, parents if depth else leaves, ids, node_of)
        if is_root:
            return
        lows, highs = (extreme.reduceat(boxes, starts) for extreme in (np.minimum, np.maximum))
        boxes = np.where([True, False, True, False], lows, highs)
        ids, depth, first_node = numbers, depth + 1, first_node + len(numbers)


def _rounded_outwards(bounds: Array) -> Array:
    """The boxes in single precision, so that each still contains its shape."""
    largest = np.finfo(np.float32).max
    with np.errstate(over="ignore"):
        boxes = bounds.astype(np.float32).take([0, 2, 1, 3], axis=1)
    return np.nextafter(boxes, np.array([-largest, largest] * 2))


def _tile_order(boxes: Array, capacity: int) -> Array:
    """An order in which each run of `capacity` boxes is compact: by x into strips, then by y."""
    x, y = boxes[:, 0] / 2 + boxes[:, 1] / 2, boxes[:, 2] / 2 + boxes[:, 3] / 2
    per_strip = capacity * math.ceil(math.sqrt(len(boxes) / capacity))
    strips = np.split(np.argsort(x), range(per_strip, len(boxes), per_strip))
    return np.concatenate([strip[np.argsort(y[strip])] for strip in strips])


def _pages(ids: Array, boxes: Array, capacity: int, page_bytes: int, depth: int) -> list[bytes]:
    """Each page has the tree's depth (in the root only), its number of cells, and the cells."""
    cells = np.empty(len(ids), _CELL)
    cells["id"], cells["box"] = ids, boxes
    groups = (cells[rows] for rows in batches(len(cells), capacity))
    return [
        (depth.to_bytes(2) + len(group).to_bytes(2) + group.tobytes()).ljust(page_bytes, b"\0")
        for group in groups
    ]


def _insert_pairs(db: sqlite3.Connection, table: str, keys: Array, values: Array) -> None:
    """One JSON array of packed pairs is inserted much faster than the same rows one by one."""
    query = f"INSERT INTO {table} SELECT value >> 32, value & 0xFFFFFFFF FROM json_each(?)"
    for rows in batches(len(keys), _ROWS_PER_STATEMENT):
        db.execute(query, (str((keys[rows].astype(np.int64) << 32 | values[rows]).tolist()),))
