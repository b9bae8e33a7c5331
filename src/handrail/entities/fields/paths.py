"""Reading and replacing one part of a JSON value, which a path such as ``size.width`` or ``tags.0`` names."""

import re
from collections.abc import Sequence
from typing import Any

from handrail.exceptions import InputError
from handrail.tools.wording import nearest, quoted

_POSITION = re.compile(r"[0-9]{1,9}")
_BRACKETS = re.compile(r"\[([0-9]+)\]")


def split_path(path: str) -> list[str]:
    """Return the steps of a path. A backslash before a dot makes that dot a part of its key."""
    return [step.replace("\\.", ".") for step in re.split(r"(?<!\\)\.", path)]


def part_at(value: Any, path: Sequence[str]) -> Any:
    """Return the part of ``value`` that a path leads to."""
    for depth in range(len(path)):
        value = value[_key(value, path, depth)]
    return value


def replaced_at(value: Any, path: Sequence[str], new: Any, depth: int = 0) -> Any:
    """Return a copy of ``value`` with ``new`` at a path. Its last step may be a new key, or a list's next position."""
    if depth == len(path):
        return new
    key = _key(value, path, depth, may_be_new=depth == len(path) - 1)
    members = dict(enumerate(value)) if isinstance(value, list) else dict(value)
    members[key] = replaced_at(members.get(key), path, new, depth + 1)
    return list(members.values()) if isinstance(value, list) else members


def _key(value: Any, path: Sequence[str], depth: int, *, may_be_new: bool = False) -> Any:
    """Return the key or the position in ``value`` that one step names."""
    step, place = path[depth], quoted(".".join(path[:depth])) if depth else "The value"
    if isinstance(value, dict) and step in value:
        return step
    if not step or _BRACKETS.search(step):
        reason = 'Write keys and positions with one dot between them, as "size.width" or "tags.0".'
    elif isinstance(value, dict):
        if may_be_new:
            return step
        reason = f"{place} has no key {quoted(step)}. {nearest(step, value, 'keys')}"
    elif isinstance(value, list):
        if _POSITION.fullmatch(step) and int(step) < len(value) + may_be_new:
            return int(step)
        reason = f"{place} is a list of {len(value)}, whose positions start at 0."
        reason += f" Position {len(value)} adds an item." if may_be_new else ""
    else:
        reason = f"{place} is {'empty' if value is None else 'one plain value'}, so it has no parts."
    raise InputError(f"There is nothing at {quoted('.'.join(path), 200)}. {reason}")
