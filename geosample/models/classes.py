"""Finding a class by its label, and choosing the positive class."""

import re
from typing import Any

import pandas as pd

from geosample.core.errors import argument, listing

_PRESENT = re.compile(r"presen(t|ces?)|pres|yes|true|pos(itive)?|occ(upied|urrence)|detected|used")
_ABSENT = re.compile(
    r"(pseudo)?abs(ent|ences?)?|background|bg|no|none|false|neg(ative)?|other|rest|control"
    r"|available|random"
)
_NEGATIONS = ("non", "not", "no", "un", "in", "without", "pseudo")


def class_position(classes: pd.Index, label: Any, name: str) -> int:
    if label not in classes.tolist():
        raise ValueError(
            f"{name} must be one of the classes {listing(classes, 20)}; got {label!r}."
        )
    return int(classes.tolist().index(label))


def positive_position(classes: pd.Index, pos_label: Any) -> int | None:
    """By default, the one of two classes whose name means presence; otherwise the last one."""
    if pos_label is not None:
        return class_position(classes, pos_label, argument("pos_label"))
    if len(classes) != 2:
        return None
    first, last = (re.findall(r"[^\W_]+", str(label).lower()) or [""] for label in classes)
    return int(_presence(last, first) >= _presence(first, last))


def _presence(words: list[str], others: list[str]) -> int:
    """1 if the name means presence, -1 if it means absence, and otherwise 0."""
    name, other = "".join(words), "".join(others)
    is_negated = any(name == negation + other for negation in _NEGATIONS)
    if is_negated or (len(words) > 1 and words[0] in _NEGATIONS and words[0] != "in"):
        return -1
    if any(map(_ABSENT.fullmatch, words)):
        return -1
    return int(any(map(_PRESENT.fullmatch, words)))
