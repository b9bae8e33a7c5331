"""This module reports the values that do not fit a tool's types."""

from collections.abc import Collection, Mapping
from typing import Any

from pydantic_core import ErrorDetails, ValidationError

from handrail.exceptions import Path, Problem


class BrokenOutput(Exception):
    """A tool returned something other than it declared."""


def problems_of(error: ValidationError, arguments: Any, known: Collection[Path] = ()) -> list[Problem]:
    """Return one problem for each place in ``arguments``, less those at or under a ``known`` path."""
    messages: dict[Path, dict[str, None]] = {}
    found = error.errors(include_url=False, include_context=False)
    # A name that one member of a union lacks is no fault where another member says what is wrong.
    for details in [details for details in found if details["type"] != "extra_forbidden"] or found:
        path = _path(details, arguments)
        if not any(path[:length] in known for length in range(1, len(path) + 1)):
            messages.setdefault(path, {})[details["msg"].removeprefix("Value error, ")] = None
    return [Problem(path, "; or ".join(texts)) for path, texts in messages.items()]


def _path(details: ErrorDetails, value: Any) -> Path:
    """Return an error's location, without the names that pydantic gives to the members of a union."""
    path: list[str | int] = []
    for position, step in enumerate(details["loc"], 1):
        in_list = isinstance(value, list | tuple) and isinstance(step, int) and step < len(value)
        if in_list or (isinstance(value, Mapping) and step in value):
            value = value[step]
        elif position < len(details["loc"]) or details["type"] != "missing":
            continue
        path.append(step)
    return tuple(path)
