"""These functions find a type or a field that a ready-made tool is locked to, and that does not exist."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from handrail.entities.catalogue.discovery import entity_describe
from handrail.entities.policies.exposures import Exposure, declared_names, exposures
from handrail.tools import CallError, Context, Problem, Tool
from handrail.tools.schema.coercion import decoded
from handrail.tools.wording import nearest, quoted

_TYPE_INPUTS = ("type", "types")
_FIELD_INPUTS = ("field", "fields", "filters", "order", "group_by", "key", "values", "expect")
_DESCRIBED = ("fields", "new_fields", "relations", "columns", "filters")


def unknown_types(tool: Tool) -> list[Problem]:
    """Return a problem for each locked type that is not exposed."""
    return [
        Problem((key,), f"There is no type {quoted(name)}. {nearest(name, sorted(exposures), 'types')}")
        for key, name in _locked_names(tool, _TYPE_INPUTS)
        if not _exposures_named(name)
    ]


def unknown_fields(tool: Tool, ctx: Context | None = None) -> list[Problem]:
    """Return a problem for each locked field that the tool's type, or else every type, lacks.

    The site's code may add fields for each request. With ``ctx``, those that it gives this user count too.
    """
    if not tool.locked:
        return []  # The system checks ask about every tool, and to read its inputs would compile it.
    named = [one for _, name in _locked_names(tool, _TYPE_INPUTS) for one in _exposures_named(name)]
    # The picker's type is that of the images, and its field is one of the entity's.
    candidates = named if named and "entity" not in tool.inputs.shape.properties else list(exposures.values())
    # Groups are put in order by the names that the call gives to its totals.
    inputs = tuple(key for key in _FIELD_INPUTS if key != "order" or "totals" not in tool.inputs.shape.properties)
    problems = []
    for key, path in _locked_names(tool, inputs):
        name = re.split(r"__|\.", path.strip().lstrip("-"))[0]
        known = [each for exposure in candidates for each in _declared(exposure, name)]
        if ctx is not None and not _is_among(name, known):
            known += [each for exposure in candidates for each in _described(ctx, exposure)]
        if not _is_among(name, known):
            owner = f"{candidates[0].model._meta.label_lower} has no" if len(candidates) == 1 else "No type has a"
            problems.append(
                Problem((key,), f"{owner} field {quoted(name)}. {nearest(name, sorted({*known}), 'fields')}")
            )
    return problems


def _locked_names(tool: Tool, inputs: tuple[str, ...]) -> list[tuple[str, str]]:
    # A site's own tool may mean anything by an input of that name.
    locked = tool.locked if tool.is_handrails else {}
    return [
        (key, name) for key in inputs if key in locked for name in _names_in(decoded(locked[key]), key == "filters")
    ]


def _names_in(value: Any, is_filter: bool) -> Iterator[str]:
    if isinstance(value, str) and value not in ("", "null"):
        yield value
    for item in value if isinstance(value, list | tuple) else ():
        yield from _names_in(item, is_filter)
    for key, item in value.items() if isinstance(value, dict) else ():
        yield from _names_in(item if is_filter and key in ("and", "or", "not") else key, is_filter)


def _exposures_named(name: str) -> list[Exposure]:
    wanted = name.strip().lower()
    return [exposure for label, exposure in exposures.items() if wanted in (label, label.partition(".")[2])]


def _declared(exposure: Exposure, name: str) -> list[str]:
    return ["id", "pk", *(declared_names(exposure, [name]) if exposure.fields is None else exposure.fields)]


def _described(ctx: Context, exposure: Exposure) -> list[str]:
    with suppress(CallError):
        description = entity_describe(ctx, type=exposure.model._meta.label_lower)
        return [entry["name"].partition("__")[0] for part in _DESCRIBED for entry in description.get(part, ())]
    return []


def _is_among(name: str, known: list[str]) -> bool:
    wanted = name.casefold()
    return not {wanted, wanted.removesuffix("_id")}.isdisjoint(map(str.casefold, known))
