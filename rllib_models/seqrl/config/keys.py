"""Dotted keys, and the messages for a wrong key or value."""

import ast
import inspect
import re
from collections.abc import Collection, Mapping
from itertools import pairwise
from pathlib import PurePath
from typing import Any

from pydantic import BaseModel, ValidationError

from seqrl_envs.errors import InputError, nearest

OPEN_SECTION = "env_args"  # its keys are the user's own


def flatten(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in values.items():
        if isinstance(value, Mapping) and not f"{prefix}{key}".startswith(f"{OPEN_SECTION}."):
            flat |= flatten(value, f"{prefix}{key}.")
        else:
            flat[f"{prefix}{key}"] = value
    return flat


def assign(values: dict[str, Any], key: str, value: Any, known: Collection[str]) -> None:
    """Set a dotted key, or a section's worth of them, in nested `values`."""
    for dotted, leaf in flatten({key: value}).items():
        section, _, name = dotted.partition(".")
        check_key(dotted, known)
        if isinstance(leaf, PurePath):
            leaf = str(leaf)
        if name:
            values[section][name] = leaf
        else:
            values[section] = leaf


def check_key(key: str, known: Collection[str]) -> None:
    section, _, name = key.partition(".")
    if key not in known and not (section == OPEN_SECTION and name):
        raise InputError(f"unknown setting '{key}'; did you mean '{_meant(key, known)}'?")


def _meant(key: str, known: Collection[str]) -> str:
    """The key that `key` is a slip for, or is short for."""
    if "." in key:
        return nearest(key, known)
    if key == OPEN_SECTION:
        return f"{OPEN_SECTION}.NAME"
    by_last_part = {full.rpartition(".")[2]: full for full in reversed(list(known))}
    return by_last_part[nearest(key, by_last_part)]


def explain(error: ValidationError) -> str:
    """The first fault that pydantic found, as one sentence."""
    fault = error.errors()[0]
    key, value = ".".join(str(part) for part in fault["loc"][:2]), fault["input"]
    if fault["type"] == "value_error":
        return str(fault["ctx"]["error"])
    if fault["type"] == "literal_error":
        choices = re.findall(r"'([^']*)'", fault["ctx"]["expected"])
        return (
            f"{key} can't be {value!r}; did you mean '{nearest(str(value), choices)}'? "
            f"The choices are {', '.join(choices)}"
        )
    return f"{key} can't be {value!r}: {fault['msg'].replace('Input', 'it', 1)}"


def short_key(key: str, others: Collection[str]) -> str:
    """The key's last part, unless one of `others` ends the same."""
    last = key.rpartition(".")[2]
    return last if sum(other.rpartition(".")[2] == last for other in others) == 1 else key


def descriptions(section: type[BaseModel], prefix: str = "") -> dict[str, str]:
    """Each key's meaning: the string below its field in the source."""
    [definition] = ast.parse(inspect.getsource(section)).body
    found: dict[str, str] = {}
    for field, below in pairwise([*definition.body, None]):  # type: ignore[attr-defined]
        if isinstance(field, ast.AnnAssign) and isinstance(field.target, ast.Name):
            name = field.target.id
            if isinstance(default := section.model_fields[name].default, BaseModel):
                found |= descriptions(type(default), f"{name}.")
            elif isinstance(below, ast.Expr) and isinstance(below.value, ast.Constant):
                found[prefix + name] = str(below.value.value)
    return found
