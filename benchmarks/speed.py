"""Time every feature beside its peers, with peak memory. Prints Markdown tables.

    python benchmarks/speed.py [--only TEXT ...] [--sizes N ...] [--layouts NAME ...]

Each contender runs in a process of its own (Linux or macOS), so that its peak memory is its own.
"""

import argparse
import ctypes
import multiprocessing
import resource
import sys
import time
import warnings
from functools import partial
from importlib import import_module
from pathlib import Path

import jobs
import matplotlib

_MEGABYTE = 2**20 if sys.platform == "darwin" else 2**10
_ENOUGH_SECONDS, _SECONDS_FOR_THREE_RUNS = 1.0, 8.0


def in_child(function, patience=None):
    """The function's result from a forked process; None if it fails or takes too long."""
    if sys.platform == "linux":
        ctypes.CDLL(None).malloc_trim(0)  # Freed memory that the child reused would go uncounted.
    receiver, sender = multiprocessing.Pipe(duplex=False)
    child = multiprocessing.get_context("fork").Process(target=lambda: sender.send(function()))
    child.start()
    sender.close()
    try:
        return receiver.recv() if receiver.poll(patience) else None
    except EOFError:
        return None
    finally:
        child.kill()
        child.join()


def measure(run):
    """The best time of up to seven runs, and the first one's peak memory above the input."""

    def peak():
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / _MEGABYTE

    before, times, memory = peak(), [], None
    while len(times) < 7 and sum(times) < (
        _SECONDS_FOR_THREE_RUNS if len(times) < 3 else _ENOUGH_SECONDS
    ):
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
        memory = peak() - before if memory is None else memory
    return min(times), memory


def row(label, contenders, known, patience):
    found = {
        name: in_child(lambda run=run: measure(run), patience) for name, run in contenders.items()
    }
    if (ours := found.pop(jobs.OURS)) is None:
        return print(f"| {label} | failed, or over {patience} s | | |", flush=True)
    times = {name: result and result[0] for name, result in found.items()} | known
    peers = "; ".join(
        f"{name} {seconds:.3g} s ({seconds / ours[0]:.1f}x)"
        if seconds
        else f"{name} did not finish"
        for name, seconds in times.items()
    )
    return print(f"| {label} | {ours[0]:.3g} | {ours[1]:,.0f} | {peers} |", flush=True)


def fixed_jobs():
    """The JOBS of every topic's file."""
    files = sorted(Path(__file__).parent.glob("*_jobs.py"))
    return {name: job for file in files for name, job in import_module(file.stem).JOBS.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", nargs="+", default=[""], help="jobs whose name holds this text")
    parser.add_argument("--sizes", nargs="*", type=int, default=[2_000, 7_000, 100_000, 1_000_000])
    parser.add_argument("--layouts", nargs="+", default=["uniform", "clustered", "polygons"])
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--patience", type=int, default=60, help="seconds allowed a contender")
    options = parser.parse_args()
    matplotlib.use("agg")
    warnings.simplefilter("ignore")  # The peers' own.

    def chosen(table):
        return {
            name: job for name, job in table.items() if any(text in name for text in options.only)
        }

    print("| Job | Seconds | Peak MB | Peers, and how many times as long they take |")
    print("|---|--:|--:|---|")
    sys.stdout.flush()

    def fixed():
        for name, (prepare, known) in chosen(fixed_jobs()).items():
            try:
                row(name, prepare(), known, options.patience)
            except OSError as error:
                print(f"| {name} | skipped | | {error} |", flush=True)

    def generated(layout, size):
        data = jobs.make_rows(layout, size, options.seed)
        for name, (prepare, (fewest, most)) in chosen(jobs.GENERATED).items():
            if fewest <= size <= most:
                row(f"{name}, {size:,} {layout}", prepare(data), {}, options.patience)
                if prepare is jobs.clusters and size == most:
                    ratio = in_child(partial(jobs.inertia_ratio, data))
                    print(f"| ... its inertia is {ratio:.3f} of full k-means' | | | |", flush=True)

    in_child(fixed)
    for layout in options.layouts:
        for size in options.sizes:
            in_child(partial(generated, layout, size))


if __name__ == "__main__":
    main()
