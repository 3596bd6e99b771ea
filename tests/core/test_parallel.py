import threading

import joblib
import pytest
from scipy.spatial import KDTree
from threadpoolctl import threadpool_limits

import geosample as gs
from geosample.core.parallel import in_threads, run_jobs, thread_limit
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


def test_tiles_run_side_by_side_unless_told_otherwise(monkeypatch):
    monkeypatch.setattr("geosample.core.parallel.thread_count", lambda: 2)

    def threads(job, n_jobs):
        return set(
            run_jobs(job, None, range(4), n_jobs=n_jobs, progress=False, prefer_threads=True)
        )

    meeting = threading.Barrier(2)
    assert len(threads(lambda *_: (meeting.wait(60), threading.get_ident())[1], None)) == 2
    assert threads(lambda *_: threading.get_ident(), 1) == {threading.get_ident()}


def test_large_results_are_not_computed_far_ahead_of_the_reader():
    started = []
    options = {"n_jobs": 2, "progress": False, "prefer_threads": True, "result_bytes": 2**30}
    for item in run_jobs(lambda _, n: started.append(n) or n, None, range(20), **options):
        threading.Event().wait(0.002)
        assert max(started) <= item + 1
    assert sorted(started) == list(range(20))


def test_threads_return_results_in_order_also_when_nested():
    def row(n):
        return list(in_threads(lambda m: n * m, range(40)))

    assert list(in_threads(row, range(70))) == [[n * m for m in range(40)] for n in range(70)]


@pytest.mark.parametrize("bad", [0, 9])
def test_no_thread_works_on_after_an_error(bad):
    running = set()

    def work(item):
        running.add(item)
        threading.Event().wait(0.002)
        running.remove(item)
        return 1 / (item - bad)

    with pytest.raises(ZeroDivisionError):
        list(in_threads(work, range(10)))
    assert not running
