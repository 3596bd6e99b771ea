"""Run a function in another process, without importing the package again for each test."""

import multiprocessing
import multiprocessing.util
import os
from contextlib import contextmanager

CONTEXT = multiprocessing.get_context("spawn" if os.name == "nt" else "forkserver")
if os.name != "nt":
    CONTEXT.set_forkserver_preload(["geosample", "pyogrio", "pytest"])
    # Fixes the folder of the server's socket, before a test points to one whose path is too long.
    multiprocessing.util.get_temp_dir()


@contextmanager
def running(function, *arguments):
    process = CONTEXT.Process(target=function, args=arguments, daemon=True)
    process.start()
    yield process
    process.join()


def exit_code(function, *arguments):
    """0 if `function` returns, and 1 if it raises."""
    with running(function, *arguments) as process:
        pass
    return process.exitcode
