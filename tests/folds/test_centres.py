import numpy as np

import geosample as gs
from geosample.folds.folds import rule_of
from geosample.schemes.builder import FoldBuilder


def test_a_buffer_is_measured_from_the_centres_alone(tmp_path):
    line = gs.from_xy({"x": range(500000, 509000, 1000), "y": 5e6}, crs=32633)
    labels, buffers = np.arange(9)[None] // 3, np.array([2000.0, 1000.0, 1000.0])
    centres = np.isin(np.arange(9), [1, 3])
    folds = FoldBuilder("Centred", line).folds(labels, buffers=buffers, centres=centres)
    folds.to_file(tmp_path / "folds.gpkg")
    for same in (folds, gs.read_folds(tmp_path / "folds.gpkg")):
        assert [fold.excluded.tolist() for fold in same] == [[3], [2], []]
    plain = FoldBuilder("Plain", line).folds(labels, buffers=buffers)
    assert rule_of(plain).fingerprint() != rule_of(folds).fingerprint()
