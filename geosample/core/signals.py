"""Signals that ask the process to stop."""

import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any


def fatal_signals() -> list[int]:
    """The signals that would end the process before it removes its temporary files.

    Ignored signals are left out, such as SIGHUP under nohup.
    """
    known = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    return [number for number in known if signal.getsignal(number) != signal.SIG_IGN]


@contextmanager
def handling(numbers: Iterable[int], handler: Callable[[int, Any], Any]) -> Iterator[None]:
    """Install a signal handler during the block. Only the main thread can do so."""
    with ExitStack() as stack:
        for number in numbers if threading.current_thread() is threading.main_thread() else ():
            stack.callback(signal.signal, number, signal.signal(number, handler) or signal.SIG_DFL)
        yield


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Delay Ctrl-C and the fatal signals until the block has ended."""
    received: list[int] = []
    try:
        with handling([signal.SIGINT, *fatal_signals()], lambda number, _: received.append(number)):
            yield
    finally:
        if received:
            signal.raise_signal(received[0])
