"""Running one function over many folds, through joblib, with a progress bar."""

import pickle
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar
from uuid import uuid4

from joblib import parallel
from tqdm import tqdm

from geosample.arguments import one_of

Shared = TypeVar("Shared")
Result = TypeVar("Result")

_QUIET_SECONDS = 3


def run_jobs(
    function: Callable[[Shared, Any], Result],
    shared: Shared,
    items: Sequence[Any],
    *,
    n_jobs: int | None,
    progress: bool | str,
) -> Iterator[Result]:
    """``function(shared, item)`` for each item, in order. Keep items small: each is sent alone."""
    from sklearn.utils.parallel import Parallel, delayed

    one_of("progress", progress, ["auto", True, False])
    delay = _QUIET_SECONDS if progress == "auto" else 0
    bar = tqdm(total=len(items), unit="fit", delay=delay, disable=not progress, leave=False)
    with bar, _sent_once(shared) as handle:
        jobs = (delayed(function)(handle, item) for item in items)
        for result in Parallel(n_jobs, return_as="generator")(jobs):
            bar.update()
            yield result


@contextmanager
def _sent_once(shared: Any) -> Iterator[Any]:
    """`shared` itself or, on a Dask cluster, a future that each worker fetches once."""
    client = getattr(parallel.get_active_backend()[0], "client", None)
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
