"""The end of a filter: a column, Django's lookups on it, and a value."""

import re
from collections.abc import Sequence
from typing import Any

from django.db import models
from django.db.models import Q

from handrail.entities.parsing import choose, is_text, parse
from handrail.entities.relations import as_list
from handrail.entities.values import Field, column_of, storable
from handrail.tools import InputError
from handrail.tools.coercion import decoded
from handrail.tools.wording import nearest, quoted

_COMPARISONS = ("exact", "in", "gt", "gte", "lt", "lte", "range", "isnull")
# No regex: a pattern can keep a database busy for as long as it likes.
_TEXT = ("iexact", "contains", "icontains", "startswith", "istartswith", "endswith", "iendswith")
_JSON = ("exact", "isnull", "icontains", "has_key", "gt", "gte", "lt", "lte")
_PARTS = ("year", "iso_year", "quarter", "month", "week", "day", "week_day", "iso_week_day", "hour", "minute", "second")
_LAST_YEAR = 9998


def truth(value: Any) -> bool:
    answer = parse(models.BooleanField(), value)
    if answer is None:
        raise InputError("Send true or false.")
    return bool(answer)


def column_condition(name: str, field: Field, parts: Sequence[str], value: Any) -> Q:
    """``name__parts=value``, with the value read as that lookup needs it."""
    field, rest, key = column_of(field), list(parts), "__".join([name, *parts])
    if isinstance(field, models.JSONField):
        return Q(**{key: _json_value(field, rest, value)})
    transforms = _transforms(field)
    while rest and rest[0] in transforms:
        field = transforms[rest.pop(0)]
        transforms = _transforms(field)
    lookups = (*_COMPARISONS, *(_TEXT if is_text(field) or isinstance(field, models.FileField) else ()))
    lookup = "__".join(rest) or "exact"
    if lookup not in lookups:
        raise InputError(
            f"{name} has no lookup {quoted(lookup)}. {nearest(lookup, [*lookups, *transforms], 'lookups')}"
        )
    if lookup == "isnull":
        return Q(**{key: truth(value)})
    if lookup == "exact" and value is None:
        return Q(**{key: None})
    several = lookup in ("in", "range")
    values = [_value(field, lookup, item, parts) for item in (as_list(value) if several else [value])]
    if lookup == "range" and len(values) != len(("from", "to")):
        raise InputError("A range is a list of two values: the lowest and the highest.")
    return Q(**{key: values if several else values[0]})


def _transforms(field: Field) -> dict[str, Field]:
    outputs: dict[str, Field] = {"date": models.DateField(), "time": models.TimeField()}
    names = [name for name in (*outputs, *_PARTS) if field.get_transform(name)]
    return {name: outputs.get(name, models.IntegerField()) for name in names}


def _value(field: Field, lookup: str, value: Any, parts: Sequence[str]) -> Any:
    if field.choices and lookup in ("exact", "in"):
        # A typing error would otherwise read as "no rows match".
        value = choose(list(field.flatchoices), value)
    parsed = parse(models.TextField() if isinstance(field, models.FileField) else field, value)
    if parsed is None or not storable(parsed):
        raise InputError(f"{quoted(value)} cannot be compared with this field. To find empty values, use __isnull.")
    if {"year", "iso_year"} & {*parts} and not 1 < parsed <= _LAST_YEAR:
        raise InputError(f"A year is a number from 2 to {_LAST_YEAR}.")
    return parsed


def _json_value(field: Field, parts: list[str], value: Any) -> Any:
    lookup = parts[-1] if parts and parts[-1] in _JSON else "exact"
    keys = parts[:-1] if parts and parts[-1] in _JSON else parts
    reserved = field.get_lookups().keys() | {"in", "range", *_TEXT, "regex", "iregex"}
    if any(key in reserved or not re.fullmatch(r"[^\W\d]\w*|\d{1,6}", key) for key in keys):
        raise InputError(f"A JSON field takes plain keys, then one of the lookups {', '.join(_JSON)}.")
    if lookup == "isnull":
        return truth(value)
    if lookup == "exact" and value is not None:
        return parse(field, value if keys else decoded(value))
    plain = re.fullmatch(r"[\w -]+", str(value)) if lookup == "has_key" else storable(value)
    if not plain or not isinstance(value, str | int | float) or (lookup.startswith(("g", "l")) and not keys):
        raise InputError(f"{lookup} needs one plain value here{'' if keys else ', or a key before it'}.")
    return value if lookup.startswith(("g", "l")) else str(value)
