"""Parallel work: one joblib runner for folds and tiles, one thread map, and thread limits."""

import pickle
import sys
import warnings
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from typing import Any, TypeVar
from uuid import uuid4

from joblib import cpu_count, effective_n_jobs, parallel
from threadpoolctl import ThreadpoolController
from tqdm import tqdm

from geosample.core.arguments import one_of
from geosample.core.arrays import batches

Shared = TypeVar("Shared")
Item = TypeVar("Item")
Returned = TypeVar("Returned")

_PROGRESS_CHOICES = ["auto", True, False]
_QUIET_SECONDS = 3
_PENDING_RESULTS_PER_WORKER = 16
_PENDING_BYTES_PER_WORKER = 96 * 2**20


def thread_count() -> int:
    """The number of threads to use: all cores, unless joblib or threadpoolctl sets a limit."""
    chosen = parallel.get_active_backend()[1]
    limits = [pool.num_threads for pool in _thread_pools("sklearn" in sys.modules).lib_controllers]
    return min(
        cpu_count(), effective_n_jobs(chosen) if chosen else cpu_count(), *filter(None, limits)
    )


@contextmanager
def thread_limit(n_jobs: int | None) -> Iterator[None]:
    """Limit neighbour searches, BLAS and OpenMP to `n_jobs` threads."""
    limit = n_jobs and min(effective_n_jobs(n_jobs), thread_count())
    with _thread_pools("sklearn" in sys.modules).limit(limits=limit):
        yield


@cache
def _thread_pools(with_openmp: bool) -> ThreadpoolController:
    """Finding the libraries takes milliseconds, so it is repeated only after OpenMP is loaded."""
    return ThreadpoolController()


def in_threads(
    function: Callable[[Item], Returned], items: Sequence[Item], n_threads: int | None = None
) -> Iterator[Returned]:
    """Yield ``function(item)`` in order, in bounded memory. For work that releases the GIL."""
    n_threads = (n_threads or thread_count()) if len(items) > 1 else 1
    if n_threads == 1:
        yield from map(function, items)
        return
    with ThreadPoolExecutor(n_threads, "geosample") as pool:
        for batch in batches(len(items), _PENDING_RESULTS_PER_WORKER * n_threads):
            yield from pool.map(function, items[batch])


def check_job_options(n_jobs: int | None, progress: bool | str) -> None:
    """For a function that may finish without running any job."""
    effective_n_jobs(n_jobs)
    one_of("progress", progress, _PROGRESS_CHOICES)


def progress_bar(progress: bool | str, *, unit: str, total: int = 0) -> tqdm:
    """A progress bar. With "auto" it appears after a few seconds, in a terminal or a notebook."""
    one_of("progress", progress, _PROGRESS_CHOICES)
    is_auto = progress == "auto"
    # There is no standard error under pythonw, or in QGIS on Windows.
    is_shown = sys.stderr is not None and (
        (sys.stderr.isatty() or "ipykernel" in sys.modules) if is_auto else progress
    )
    delay = _QUIET_SECONDS if is_auto else 0
    return tqdm(total=total, unit=unit, delay=delay, disable=not is_shown, leave=False)


def run_jobs(
    function: Callable[[Shared, Any], Returned],
    shared: Shared,
    items: Sequence[Any],
    *,
    n_jobs: int | None,
    progress: bool | str,
    unit: str = "fit",
    prefer_threads: bool = False,
    result_bytes: int | None = None,
) -> Generator[Returned, None, None]:
    """Yield ``function(shared, item)`` for each item, in order, using joblib's active backend.

    Put the data in `shared`, which a Dask worker receives only once, and keep the items small.
    With `prefer_threads`, the default is one thread per core. Give `result_bytes`, the size of the
    largest result, to limit the memory of results that are computed but not yet read.
    """
    from sklearn.utils.parallel import Parallel, delayed

    with ExitStack() as stack:
        bar = stack.enter_context(progress_bar(progress, unit=unit, total=len(items)))
        preferred = parallel.get_active_backend(prefer="threads")[0]
        if prefer_threads and isinstance(preferred, parallel.ThreadingBackend):
            n_jobs = n_jobs or parallel.get_active_backend()[1] or thread_count()
            n_jobs = min(effective_n_jobs(n_jobs), max(len(items), 1))
            if n_jobs > 1 and n_jobs >= thread_count():
                function = partial(_on_one_thread, function)
            stack.enter_context(parallel.parallel_config(backend="threading"))
            # Threads that each save and restore the warning filters can leave the wrong ones.
            stack.enter_context(warnings.catch_warnings())
            stack.enter_context(thread_limit(1 if n_jobs > 1 else None))

        backend = parallel.get_active_backend()[0]
        return_as = "generator" if backend.supports_return_generator else "list"
        runner = Parallel(n_jobs, return_as=return_as)
        n_workers = backend.effective_n_jobs(runner.n_jobs)
        # With a single worker, joblib runs the jobs here, where a future would not be resolved.
        if n_workers != 1 and hasattr(backend, "client"):
            shared = stack.enter_context(_sent_to_cluster(shared, backend.client))

        batch_size = max(len(items), 1)
        if result_bytes is not None:  # joblib does not wait for its results to be read.
            per_worker = _PENDING_BYTES_PER_WORKER // (result_bytes + 1)
            batch_size = min(max(per_worker, 1), _PENDING_RESULTS_PER_WORKER) * n_workers
            stack.enter_context(runner)  # Reuse the workers between batches.
        for batch in batches(len(items), batch_size):
            for result in runner(delayed(function)(shared, item) for item in items[batch]):
                bar.update()
                yield result


def _on_one_thread(
    function: Callable[[Shared, Any], Returned], shared: Shared, item: Any
) -> Returned:
    """Turn off a model's own threads, since every core already has a job.

    The settings of joblib and OpenMP apply per thread, so each job must set them.
    """
    openmp = _thread_pools(True).select(user_api="openmp")
    with parallel.parallel_config(backend="sequential"), openmp.limit(limits=1):
        return function(shared, item)


@contextmanager
def _sent_to_cluster(shared: Any, client: Any) -> Iterator[Any]:
    """A future that each worker of a Dask cluster fetches once."""
    import cloudpickle

    # Unlike scattered data, a task can be run again if the worker that has its result dies.
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        future = client.submit(pickle.loads, cloudpickle.dumps(shared), key=f"geosample-{uuid4()}")
    try:
        yield future
    finally:
        future.release()
