import joblib
import pytest
from scipy.spatial import KDTree
from threadpoolctl import threadpool_limits

import geosample as gs
from geosample.core.parallel import thread_limit
from tests.support import scattered


@pytest.mark.parametrize(
    "limit",
    [
        lambda: threadpool_limits(1),
        lambda: joblib.parallel_config(n_jobs=1),
        lambda: thread_limit(1),
    ],
)
def test_searches_obey_the_thread_limit(limit, monkeypatch):
    workers, query = [], KDTree.query

    def spy(*arguments, **options):
        workers.append(options.get("workers", 1))
        return query(*arguments, **options)

    monkeypatch.setattr(KDTree, "query", spy)
    with limit():
        gs.morans_i(scattered(12_000), "u")
    assert set(workers) == {1}
