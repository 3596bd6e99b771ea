"""Validation of simple arguments, so that every function reports a bad value the same way."""

from collections.abc import Collection
from numbers import Integral, Real
from typing import Any, TypeAlias

import numpy as np

from geosample.core.errors import argument, listing

Seed: TypeAlias = int | np.random.Generator | np.random.RandomState | None


def one_of(name: str, value: Any, options: Collection[Any]) -> None:
    if not any(isinstance(value, type(option)) and value == option for option in options):
        raise ValueError(f"{argument(name)} must be one of {listing(options, 30)}; got {value!r}.")


def whole_number(name: str, value: Any, low: int, high: int | None = None) -> int:
    is_whole = isinstance(value, Integral) and not isinstance(value, bool)
    if not is_whole or value < low or (high is not None and value > high):
        span = f"of at least {low:,}" if high is None else f"from {low:,} to {high:,}"
        raise ValueError(f"{argument(name)} must be a whole number {span}; got {value!r}.")
    return int(value)


def fraction(name: str, value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 <= float(value) <= 1:
        raise ValueError(f"{argument(name)} must be a fraction between 0 and 1; got {value!r}.")
    return float(value)


def inner_fraction(name: str, value: Any) -> float:
    if fraction(name, value) in (0, 1):
        raise ValueError(f"{argument(name)} must lie strictly between 0 and 1; got {value!r}.")
    return float(value)


def refuse_unused(reason: str, **options: Any) -> None:
    """Raise if an option was given that would have no effect."""
    for name, value in options.items():
        if value is not None:
            raise ValueError(f"{argument(name)} can't apply {reason}. Leave {argument(name)} out.")


def resolve_seed(random_state: Seed) -> int:
    """Convert any kind of `random_state` to one integer seed that reproduces the result."""
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31 - 1))
    if random_state is None or isinstance(random_state, np.random.Generator):
        return int(np.random.default_rng(random_state).integers(2**31 - 1))
    return whole_number("random_state", random_state, 0)
