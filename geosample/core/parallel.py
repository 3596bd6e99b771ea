"""Running one function over many folds or tiles, through joblib; and how many threads to use."""

import os
import pickle
import sys
import warnings
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar
from uuid import uuid4

from joblib import cpu_count, effective_n_jobs, parallel, wrap_non_picklable_objects
from threadpoolctl import ThreadpoolController
from tqdm import tqdm

from geosample.core.arguments import one_of
from geosample.core.arrays import batches

Shared = TypeVar("Shared")
Item = TypeVar("Item")
Answer = TypeVar("Answer")

_QUIET_SECONDS = 3
_TILES_PER_WORKER = 16
_WAITING_BYTES_PER_WORKER = 96 * 2**20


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


def in_threads(
    function: Callable[[Item], Answer], items: Sequence[Item], n_threads: int | None = None
) -> Iterator[Answer]:
    """Answers in order, with few waiting at a time. For work that leaves the GIL free."""
    n_threads = (n_threads or thread_count()) if len(items) > 1 else 1
    if n_threads == 1:
        yield from map(function, items)
        return
    pool = _spare_threads(n_threads - 1, os.getpid())
    for batch in batches(len(items), 16 * n_threads):
        jobs = {pool.submit(function, item): item for item in items[batch]}
        try:
            # This thread takes what no other has begun, so a call within a call can't get stuck.
            own = {job: function(jobs[job]) for job in reversed(jobs) if job.cancel()}
        finally:
            wait([job for job in jobs if not job.cancel()])
        yield from (own[job] if job in own else job.result() for job in jobs)


@cache
def _spare_threads(n_threads: int, process: int) -> ThreadPoolExecutor:
    """Kept, since a new thread takes milliseconds to start PROJ. A forked process needs its own."""
    return ThreadPoolExecutor(n_threads, "geosample")


@contextmanager
def meanwhile(task: Callable[[], Answer]) -> Iterator[Callable[[], Answer]]:
    """Run `task` beside the block, if a thread is spare. What is yielded waits for its answer.

    Until the block ends BLAS has one thread, since its pools slow each other down.
    """
    is_spare = thread_count() > 1
    pools = _thread_pools("sklearn" in sys.modules)
    with pools.limit(limits=1, user_api="blas"), ThreadPoolExecutor(1) as pool:
        yield pool.submit(task).result if is_spare else task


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
    with job_pool(
        shared, n_jobs=n_jobs, progress=progress, unit=unit, rounds=False, total=len(items)
    ) as pool:
        yield from pool.run(function, items)


def stream_jobs(
    function: Callable[[Shared, Any], Answer],
    shared: Shared,
    items: Sequence[Any],
    *,
    n_jobs: int | None,
    progress: bool | str,
    answer_bytes: int = 0,
) -> Generator[Answer, None, None]:
    """As `run_jobs`, for tiles: on a thread per core unless told otherwise, in bounded memory."""
    backend = parallel.get_active_backend(prefer="threads")[0]
    chosen = parallel.get_active_backend()[1]  # With a preference, joblib says 1 for "not set".
    with ExitStack() as stack:
        if isinstance(backend, parallel.ThreadingBackend):
            n_jobs = min(effective_n_jobs(n_jobs or chosen or thread_count()), len(items))
            stack.enter_context(parallel.parallel_config(backend="threading"))
            # Threads that each save and restore the warning filters can leave the wrong ones.
            stack.enter_context(warnings.catch_warnings())
            if n_jobs > 1 and n_jobs >= thread_count():
                function = partial(_on_one_thread, function)
            stack.enter_context(thread_limit(1 if n_jobs > 1 else None))
        pool = job_pool(shared, n_jobs=n_jobs, progress=progress, unit="tile", total=len(items))
        workers = stack.enter_context(pool)
        # joblib runs ahead of whoever reads its answers, so it is given a round at a time.
        per_worker = min(_TILES_PER_WORKER, _WAITING_BYTES_PER_WORKER // (answer_bytes + 1))
        for rows in batches(len(items), max(per_worker, 1) * workers.n_workers):
            yield from workers.run(function, items[rows])


def _on_one_thread(function: Callable[[Shared, Any], Answer], shared: Shared, item: Any) -> Answer:
    """Every core has a tile, so a model's own threads would only be in the way.

    The settings of joblib and OpenMP hold for one thread each.
    """
    openmp = _thread_pools(True).select(user_api="openmp")
    with parallel.parallel_config(backend="sequential"), openmp.limit(limits=1):
        return function(shared, item)


@dataclass
class JobPool:
    """Workers that hold the shared data, and one progress bar."""

    n_workers: int
    _runner: Any
    _handle: Any
    _bar: Any

    def run(self, function: Callable[[Any, Any], Answer], items: Sequence[Any]) -> Iterator[Answer]:
        """``function(shared, item)`` for each item, in order. Read it all before the next round."""
        from sklearn.utils.parallel import delayed

        self._bar.total = max(self._bar.total, self._bar.n + len(items))
        self._bar.update(0)
        for result in self._runner(delayed(function)(self._handle, item) for item in items):
            self._bar.update()
            yield result


@contextmanager
def job_pool(
    shared: Any,
    *,
    n_jobs: int | None,
    progress: bool | str,
    unit: str = "fit",
    rounds: bool = True,
    total: int = 0,
) -> Iterator[JobPool]:
    """One joblib run for several `rounds` of jobs, each of which waits for the last."""
    from sklearn.utils.parallel import Parallel

    one_of("progress", progress, ["auto", True, False])
    is_auto = progress == "auto"
    # There is no standard error under pythonw, or in QGIS on Windows.
    is_shown = sys.stderr is not None and (
        (sys.stderr.isatty() or "ipykernel" in sys.modules) if is_auto else progress
    )
    delay = _QUIET_SECONDS if is_auto else 0
    backend = parallel.get_active_backend()[0]
    return_as = "generator" if backend.supports_return_generator else "list"
    runner = Parallel(n_jobs, return_as=return_as)
    n_workers = backend.effective_n_jobs(runner.n_jobs)
    with ExitStack() as stack:
        bar = tqdm(total=total, unit=unit, delay=delay, disable=not is_shown, leave=False)
        stack.enter_context(bar)
        # With one thread in all, joblib runs the jobs here, where a handle would not be resolved.
        if n_workers != 1 and hasattr(backend, "client"):
            shared = stack.enter_context(_sent_to_cluster(shared, backend.client))
        elif n_workers != 1 and rounds and isinstance(backend, parallel.LokyBackend):
            shared = _Parcel(shared, stack.enter_context(TemporaryDirectory(prefix="geosample-")))
        yield JobPool(n_workers, stack.enter_context(runner) if rounds else runner, shared, bar)


class _Parcel:
    """Arrives in a process as `shared`, read from a file once rather than sent with every job."""

    def __init__(self, shared: Any, folder: str) -> None:
        self._path = Path(folder, "shared.pickle")
        self._path.write_bytes(pickle.dumps(wrap_non_picklable_objects(shared, keep_wrapper=False)))

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpack, (self._path,)


@lru_cache(maxsize=1)
def _unpack(path: Path) -> Any:
    return pickle.loads(path.read_bytes())


@contextmanager
def _sent_to_cluster(shared: Any, client: Any) -> Iterator[Any]:
    """A future that each worker of a Dask cluster fetches once."""
    import cloudpickle

    # A task, not scattered data: the scheduler can rerun it if the worker that holds it dies.
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        future = client.submit(pickle.loads, cloudpickle.dumps(shared), key=f"geosample-{uuid4()}")
    try:
        yield future
    finally:
        future.release()
