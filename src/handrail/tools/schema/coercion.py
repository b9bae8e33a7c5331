"""Coercion reads arguments as models really send them, wherever there is only one reading."""

import re
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from pydantic_core import from_json

from handrail.conf import setting
from handrail.exceptions import InputError, Path, Problem
from handrail.tools.schema.shapes import Shape, kind_of
from handrail.tools.wording import nearest, quoted

_NUMBER = re.compile(r"\s*[-+]?\d+(\.\d*)?\s*")
_MOMENTS = {"date": "2027-01-31", "date-time": "2027-01-31T09:30:00+01:00", "time": "09:30:00"}
_ANYTHING = Shape({})


def coerce(
    shape: Shape, arguments: Mapping[str, Any], problems: list[Problem], locked: Collection[str] = ()
) -> dict[str, Any]:
    """Return the arguments with their form mended. Unknown names and ambiguous values are added to ``problems``."""
    return _mapping(problems, shape, arguments, (), locked)


def decoded(value: Any) -> Any:
    """Return the list or object that ``value`` spells as JSON text, or else ``value``."""
    if isinstance(value, str) and value.lstrip()[:1] in ("[", "{"):
        try:
            return from_json(value, allow_inf_nan=False)
        except (ValueError, TypeError):  # The second is for half of a surrogate pair.
            return value
    return value


def _coerce(problems: list[Problem], shape: Shape, value: Any, path: Path) -> Any:
    if type(value) in shape.plain_types:
        return value
    kind, kinds = kind_of(value), shape.kinds
    if kind == "string" and not shape.is_text and not kinds.isdisjoint(("array", "object")):
        text, value = value, decoded(value)
        kind = kind_of(value)
        if value is text and text.startswith(("[", "{")) and text.endswith(("]", "}")):
            problems.append(
                Problem(path, f"{quoted(text)} looks like JSON but is not valid. Send a real list or object.")
            )
    if kind == "array" or (kind == "object" and ("object" in kinds or "array" not in kinds)):
        _check_size(value, path)
        inner = shape.container(value, kind) or _ANYTHING
        if kind == "object":
            return _mapping(problems, inner, value, path)
        items = [_coerce(problems, inner.item(index), item, (*path, index)) for index, item in enumerate(value)]
        return tuple(items) if isinstance(value, tuple) else items
    is_one_value = kind != "null" and (kind is not None or not isinstance(value, Iterable))
    # Where a list of lists is wanted, [1, 2] could be [[1, 2]] or [[1], [2]].
    if is_one_value and kinds - {"null"} == {"array"} and not (path and type(path[-1]) is int):
        return _coerce(problems, shape, [value], path)
    return value if shape.is_open else _scalar(problems, shape, value, kind, path)


def _scalar(problems: list[Problem], shape: Shape, value: Any, kind: str | None, path: Path) -> Any:
    if kind == "boolean" and kind not in shape.kinds and not shape.kinds.isdisjoint(("integer", "number")):
        problems.append(Problem(path, "Send a number, not true or false."))
    if kind == "integer" and kind not in shape.kinds and shape.is_text:
        return str(value)
    if kind not in ("string", "integer", "number") or shape.is_text:
        return value
    for option in shape.options:
        example = _MOMENTS.get(option.schema.get("format", ""))
        # Pydantic would read 2027 as a number of seconds since 1970.
        if example and "integer" not in shape.kinds and _NUMBER.fullmatch(str(value)):
            problems.append(Problem(path, f'Write it in full, such as "{example}".'))
        if option.choices and value not in option.choices:
            wanted = str(value).strip().casefold()
            matches = [choice for choice in option.choices if str(choice).casefold() == wanted]
            if len(matches) == 1:
                return matches[0]
    return value


def _mapping(
    problems: list[Problem], shape: Shape, value: Mapping[Any, Any], path: Path, locked: Collection[str] = ()
) -> dict[Any, Any]:
    result = {}
    for key, item in value.items():
        child = shape.properties.get(key)
        if child is None:
            child = shape.others
            if child is None:
                names = [name for name in shape.properties if name not in locked]
                problems.append(
                    Problem((*path, quoted(key)[1:-1]), f"Unknown argument. {nearest(key, names, 'arguments')}")
                )
                continue
        elif type(item) in child.plain_types:
            result[key] = item
            continue
        elif key not in shape.required and _is_unset(child, item):
            continue
        elif isinstance(item, str) and "null" in child.kinds and _is_unset(child, item):
            item = None  # noqa: PLW2901
        result[key] = _coerce(problems, child, item, (*path, key))
    return result


def _is_unset(shape: Shape, value: Any) -> bool:
    """Return whether a model means "left out" by this null or empty text."""
    if value is None:
        return "null" not in shape.kinds
    return (
        isinstance(value, str)
        and value in ("", "null")
        and not shape.is_text
        and not any(value in option.choices for option in shape.options)
    )


def _check_size(value: Any, path: Path) -> None:
    if len(path) >= (limit := setting("MAX_NESTING")):
        raise InputError(f"Values may be nested at most {limit} deep (MAX_NESTING).", path=path[:1])
    if len(value) > (limit := setting("MAX_LIST_LENGTH")):
        raise InputError(f"Send at most {limit} items at a time (MAX_LIST_LENGTH), not {len(value)}.", path=path)
