"""Running one function over many folds or tiles, through joblib; and how many threads to use."""

import pickle
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar
from uuid import uuid4

from joblib import cpu_count, effective_n_jobs, parallel
from threadpoolctl import ThreadpoolController
from tqdm import tqdm

from geosample.core.arguments import one_of

Shared = TypeVar("Shared")
Answer = TypeVar("Answer")

_QUIET_SECONDS = 3


def thread_count() -> int:
    """The threads that a search may use: all cores, unless joblib or threadpoolctl set a limit."""
    chosen = parallel.get_active_backend()[1]
    limits = [pool.num_threads for pool in _thread_pools("sklearn" in sys.modules).lib_controllers]
    return min(
        cpu_count(), effective_n_jobs(chosen) if chosen else cpu_count(), *filter(None, limits)
    )


@contextmanager
def thread_limit(n_jobs: int | None) -> Iterator[None]:
    """Hold searches, BLAS and OpenMP to `n_jobs` threads."""
    limit = n_jobs and min(effective_n_jobs(n_jobs), thread_count())
    with _thread_pools("sklearn" in sys.modules).limit(limits=limit):
        yield


@cache
def _thread_pools(with_openmp: bool) -> ThreadpoolController:
    """Finding the libraries takes milliseconds, so it is done again only once OpenMP is loaded."""
    return ThreadpoolController()


def run_jobs(
    function: Callable[[Shared, Any], Answer],
    shared: Shared,
    items: Sequence[Any],
    *,
    n_jobs: int | None,
    progress: bool | str,
    unit: str = "fit",
) -> Iterator[Answer]:
    """``function(shared, item)`` for each item, in order. Keep items small: each is sent alone."""
    from sklearn.utils.parallel import Parallel, delayed

    one_of("progress", progress, ["auto", True, False])
    is_auto = progress == "auto"
    is_shown = (sys.stderr.isatty() or "ipykernel" in sys.modules) if is_auto else progress
    delay = _QUIET_SECONDS if is_auto else 0
    bar = tqdm(total=len(items), unit=unit, delay=delay, disable=not is_shown, leave=False)
    backend = parallel.get_active_backend()[0]
    return_as = "generator" if backend.supports_return_generator else "list"
    runner = Parallel(n_jobs, return_as=return_as)
    # With one thread in all, joblib runs the jobs here, where a future would not be resolved.
    is_remote = hasattr(backend, "client") and backend.effective_n_jobs(runner.n_jobs) != 1
    with bar, _sent_once(shared, backend.client if is_remote else None) as handle:
        for result in runner(delayed(function)(handle, item) for item in items):
            bar.update()
            yield result


@contextmanager
def _sent_once(shared: Any, client: Any) -> Iterator[Any]:
    """`shared` itself or, on a Dask cluster, a future that each worker fetches once."""
    if client is None:
        yield shared
        return
    import cloudpickle

    # A task, not scattered data: the scheduler can rerun it if the worker that holds it dies.
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        future = client.submit(pickle.loads, cloudpickle.dumps(shared), key=f"geosample-{uuid4()}")
    try:
        yield future
    finally:
        future.release()
