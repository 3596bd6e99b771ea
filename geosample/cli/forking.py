"""A task on another core, for Python code that a thread could not run side by side."""

import os
import signal
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from geosample.core.parallel import thread_count


@contextmanager
def in_a_fork(task: Callable[[], None]) -> Iterator[Callable[[], None]]:
    """Start a task whose result is a file. Call what is yielded to be sure that it is done.

    If the task fails, that call runs it again here, so that its error is raised as usual. Only
    Linux forks safely; elsewhere that call is its first run.
    """
    running = []
    if sys.platform == "linux" and thread_count() > 1:
        # Python warns of any other thread, though those of BLAS and Arrow are idle by now.
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            running.append(os.fork())
        if running == [0]:
            try:
                task()
                os._exit(0)
            finally:
                os._exit(1)

    def wait() -> None:
        status = os.waitpid(running[0], 0)[1] if running else 1
        running.clear()
        if status:
            task()

    try:
        yield wait
    finally:
        for child in running:
            os.kill(child, signal.SIGKILL)
            os.waitpid(child, 0)
