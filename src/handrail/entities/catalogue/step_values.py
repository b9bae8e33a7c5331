"""Passing one step's output to a later step, where its arguments have ``{"$from": …}``."""

from collections.abc import Iterator, Sequence
from typing import Any

from handrail.entities.display.cuts import is_cut
from handrail.tools import InputError, Result
from handrail.tools.wording import nearest, quoted

StepResult = Result[dict[str, Any]]
FROM = "$from"


def filled(value: Any, results: list[StepResult]) -> Any:
    """Return ``value`` with each ``{"$from": …}`` replaced by the output that it names."""
    if isinstance(value, list):
        return [filled(item, results) for item in value]
    if not isinstance(value, dict):
        return value
    if value.keys() != {FROM}:
        return {key: filled(item, results) for key, item in value.items()}
    try:
        return _follow([result.outputs for result in results], str(value[FROM]).strip().split("."))
    except InputError as error:
        raise InputError(f"{FROM} {quoted(value[FROM])} {error.message}") from None


def is_passed(value: Any) -> bool:
    """Return whether a value has a ``$from`` other than a step's own row, which hooks cannot alter."""
    sources = [str(part[FROM]) for part in nested(value) if isinstance(part, dict) and FROM in part]
    return any(source.strip().partition(".")[2] not in ("entity", "ref") for source in sources)


def _follow(value: Any, parts: Sequence[str]) -> Any:
    if not parts:
        _require_uncut(value)
        for part in nested(value):
            if isinstance(part, dict) and part.keys() == {"ref", "label"}:
                _require_row(part)
        return value
    name, rest = parts[0], parts[1:]
    if name == "*" and isinstance(value, list):
        _require_uncut([item for item in value if isinstance(item, str)])
        return [_follow(item, rest) for item in value]
    if isinstance(value, list):
        value = {str(position): item for position, item in enumerate(value)}
    named = value if isinstance(value, dict) else {}
    if name not in named:
        _require_uncut(value if isinstance(value, str) else None)
        raise InputError(
            f"finds nothing at {quoted(name)}. It takes an earlier step's number and an "
            f'output\'s name, such as "0.entity". {nearest(name, named, "names there")}'
        )
    if name == "ref":
        _require_row(named)
    if name == "count" and "cursor" in named and named[name] is None:
        raise InputError("is not known: there are too many rows to count. Narrow the query.")
    if (not rest or rest[0] == "*") and _is_part(named, name):
        raise InputError(
            "is only a part: that step has more than it returned. Narrow its query or raise its limit. To change "
            "every match, give the filters to entity_update_many."
        )
    return _follow(named[name], rest)


def _is_part(page: dict[str, Any], name: str) -> bool:
    """Return whether an output is the contents of a page that has more."""
    if name == "sample" and "matched" in page:
        return bool(len(page[name]) < page["count"])
    has_more = bool(page.get("cursor")) or page.get("more") is True or page.get("next_offset") is not None
    return has_more and (name == "value" or isinstance(page[name], list))


def _require_uncut(value: Any) -> None:
    if is_cut(value):
        raise InputError('was cut short. Read it whole with field_get_value and a high limit, and take its "value".')


def _require_row(link: dict[str, Any]) -> None:
    if link["ref"] is None and "entity" in link:
        raise InputError('is null, since that row is not saved. Take the "ref" of a step that saves it.')
    if link["ref"] is None:
        raise InputError("names a row that is hidden from you, so it cannot be passed on.")


def nested(value: Any) -> Iterator[Any]:
    """Yield a value, and every value inside it."""
    yield value
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from nested(item)
