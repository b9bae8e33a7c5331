"""The end of a filter: a column, Django's lookups on it, and a value."""

import math
import re
from collections.abc import Collection, Sequence
from typing import Any

from django.core.exceptions import ValidationError
from django.db import models
from django.db.models import Q

from handrail.entities.fields.parsing import as_list, choose, is_text, parse
from handrail.entities.fields.secrets import EVERY_KEY, is_secret_key, secrets_in
from handrail.entities.fields.values import Field, column_of, storable
from handrail.tools import InputError
from handrail.tools.schema.coercion import decoded
from handrail.tools.wording import nearest, quoted

MAX_VALUES = 1000
MAX_PATTERN = 5000
MAX_JSON_KEYS = 10
COMPARISONS = ("exact", "in", "gt", "gte", "lt", "lte", "range", "isnull")
# No regex: a pattern can keep a database busy for as long as it likes.
TEXT_LOOKUPS = ("iexact", "contains", "icontains", "startswith", "istartswith", "endswith", "iendswith")
_JSON = ("exact", "isnull", "icontains", "has_key", "gt", "gte", "lt", "lte")
_PARTS = ("year", "iso_year", "quarter", "month", "week", "day", "week_day", "iso_week_day", "hour", "minute", "second")
_NEGATIONS = ("ne", "neq", "not", "not_in", "notin", "nin", "not__in", "exclude")
_LAST_YEAR = 9998
_DAY = re.compile(r"\s*\d{4}-\d\d?-\d\d?\s*")


def truth(value: Any) -> bool:
    answer = parse(models.BooleanField(), value)
    if answer is None:
        raise InputError("Send true or false.")
    return bool(answer)


def several_values(value: Any) -> list[Any]:
    if len(values := as_list(value)) > MAX_VALUES:
        raise InputError(f"Send at most {MAX_VALUES} values in one filter.")
    return values


def require_one(name: str, value: Any) -> None:
    """Other query languages put a list or an operator in the value. Django has it in the key."""
    if isinstance(value, list):
        raise InputError(f'To match any of several values, use the key "{name}__in".')
    if isinstance(value, dict):
        raise InputError(f'The lookup goes in the key, with a plain value: {{"{name}__gte": …}}.')


def column_condition(name: str, field: Field, parts: Sequence[str], value: Any, reveal: Collection[str] = ()) -> Q:
    """``name__parts=value``, with the value read as that lookup needs it. ``reveal`` has revealed JSON keys."""
    field, rest, key = column_of(field), list(parts), "__".join([name, *parts])
    if value is None and rest in ([], ["exact"]):
        return Q(**{f"{name}__isnull": True})
    if isinstance(field, models.JSONField):
        value = _json_value(field, rest, value)
        return Q(**{key: value}) & _apart_from_secrets(name, rest, value, reveal)
    transforms = _transforms(field)
    while rest and rest[0] in transforms:
        field = transforms[rest.pop(0)]
        transforms = _transforms(field)
    offered = (*COMPARISONS, *(TEXT_LOOKUPS if is_text(field) or isinstance(field, models.FileField) else ()))
    lookups = [lookup for lookup in offered if field.get_lookup(lookup)]
    lookup = "__".join(rest) if rest else "exact"
    if lookup not in lookups:
        instead = 'Put the filter in {"not": {…}}, or name the wanted values with in. ' * (lookup in _NEGATIONS)
        raise InputError(
            f"{name} has no lookup {quoted(lookup)}. {instead}{nearest(lookup, [*lookups, *transforms], 'lookups')}"
        )
    if lookup == "isnull":
        return Q(**{key: truth(value)})
    several = lookup in ("in", "range")
    if not several and not hasattr(field, "base_field"):
        require_one(name, value)
    given = several_values(value) if several else [value]
    if lookup == "range" and len(given) != len(("from", "to")):
        raise InputError("A range is a list of two values: the lowest and the highest.")
    if isinstance(field, models.DateTimeField) and lookup not in ("gte", "lt") and all(map(_is_day, given)):
        # Read as midnight, "up to 31 January" would leave that day out.
        return column_condition(name, field, ["date", lookup], value)
    values = [_value(field, lookup, item, parts) for item in given]
    return Q(**{key: values if several else values[0]})


def asks_for_null(condition: Q) -> bool:
    """Whether a result of ``column_condition`` is ``__isnull=True``."""
    key, value = condition.children[0]  # type: ignore[misc]
    return str(key).endswith("__isnull") and value is True


def _is_day(value: Any) -> bool:
    return isinstance(value, str) and _DAY.fullmatch(value) is not None


def _transforms(field: Field) -> dict[str, Field]:
    outputs: dict[str, Field] = {"date": models.DateField(), "time": models.TimeField()}
    names = [name for name in (*outputs, *_PARTS) if field.get_transform(name)]
    return {name: outputs.get(name, models.IntegerField()) for name in names}


def _value(field: Field, lookup: str, value: Any, parts: Sequence[str]) -> Any:
    if not is_text(field) and isinstance(value, str) and value.lstrip().startswith(("<", ">")) and not field.choices:
        raise InputError("The comparison goes at the end of the key, as __gt, __gte, __lt or __lte, not in the value.")
    if field.choices and lookup in ("exact", "in"):
        # A typing error would otherwise read as "no rows match".
        value = choose(list(field.flatchoices), value)
    parsed = (
        None if value is None else parse(models.TextField() if isinstance(field, models.FileField) else field, value)
    )
    if parsed is None or not storable(parsed):
        raise InputError(f"{quoted(value)} cannot be compared with this field. To find empty values, use __isnull.")
    if {"year", "iso_year"} & {*parts} and not 1 < parsed <= _LAST_YEAR:
        raise InputError(f"A year is a number from 2 to {_LAST_YEAR}.")
    if isinstance(field, models.GenericIPAddressField):
        try:
            field.run_validators(parsed)
        except ValidationError:
            raise InputError(f"{quoted(value)} is not an IP address.") from None
    return _pattern(parsed) if lookup in TEXT_LOOKUPS else parsed


def _pattern(text: Any) -> Any:
    if len(str(text)) > MAX_PATTERN:
        raise InputError(f"Look for at most {MAX_PATTERN} characters.")
    return text


def _apart_from_secrets(name: str, parts: list[str], value: Any, reveal: Collection[str]) -> Q:
    """Refuse a JSON lookup that would read a secret key, or return the condition that keeps it from reading one."""
    lookup, keys = (parts[-1], parts[:-1]) if parts and parts[-1] in _JSON else ("exact", parts)
    if any(is_secret_key(key, reveal) for key in keys) or any(secrets_in(decoded(value), reveal)):
        raise InputError("Rows cannot be found by the value of a secret key. Filter by another key.")
    if EVERY_KEY in reveal or lookup in ("isnull", "has_key") or (lookup == "exact" and not isinstance(value, str)):
        return Q()
    if not keys:
        if lookup == "exact":
            return Q()
        raise InputError(f'The whole of {name} may hold secret keys. Name the key to look in: "{name}__KEY__{lookup}".')
    # Databases compare an object as its text, which has the values of its secret keys.
    path = "__".join([name, *keys])
    has_object = Q(**{f"{path}__istartswith": "["}) & Q(**{f"{path}__icontains": '{"'})
    return ~(Q(**{f"{path}__istartswith": '{"'}) | has_object)


def _json_value(field: Field, parts: list[str], value: Any) -> Any:
    lookup = parts[-1] if parts and parts[-1] in _JSON else "exact"
    keys = parts[:-1] if parts and parts[-1] in _JSON else parts
    reserved = field.get_lookups().keys() | {"in", "range", *TEXT_LOOKUPS, "regex", "iregex"}
    if len(keys) > MAX_JSON_KEYS or any(
        key in reserved or not re.fullmatch(r"[^\W\d][\w -]*|[0-9]{1,6}", key) for key in keys
    ):
        raise InputError(
            f"A JSON field takes up to {MAX_JSON_KEYS} plain keys, then one of the lookups {', '.join(_JSON)}."
        )
    if lookup == "isnull":
        return truth(value)
    if lookup == "exact":
        return parse(field, value if keys else decoded(value))
    plain = re.fullmatch(r"[\w -]+", str(value)) if lookup == "has_key" else storable(value)
    finite = not isinstance(value, float) or math.isfinite(value)
    compares = lookup in COMPARISONS
    if not plain or not finite or not isinstance(value, str | int | float) or (compares and not keys):
        raise InputError(f"{lookup} needs one plain value here{'' if keys else ', or a key before it'}.")
    return value if compares else _pattern(str(value))
