"""Filters whose value is another field, as in ``{"stock__lt": {"field": "low"}}``."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from django.db.models import F, OuterRef, Q, Subquery

from handrail.entities.fields.base import Field
from handrail.entities.fields.registry import adapter_of
from handrail.entities.fields.scalars import TEXT_LOOKUPS
from handrail.entities.fields.secrets import is_json
from handrail.entities.query.filters import Condition, Lookup
from handrail.entities.query.names import is_reverse
from handrail.entities.query.selection import Selection
from handrail.tools import InputError
from handrail.tools.schema.coercion import decoded
from handrail.tools.wording import listed, quoted

_LOOKUPS = ("exact", "gt", "gte", "lt", "lte")


class _Operand(NamedTuple):
    """The other field's value in SQL, the field itself, and what a row must show for that value to count."""

    expression: Any
    field: Field
    reads: set[str]


def other_field(field: Field, lookup: Lookup) -> list[str] | None:
    """Return the path of the field that a lookup compares ``field`` with, as ``field``'s own row sees it."""
    value = lookup.value if adapter_of(field).is_text else decoded(lookup.value)
    # To a JSON field, that object is a value like any other.
    if not isinstance(value, dict) or value.keys() != {"field"} or is_json(field):
        return None
    if not isinstance(value["field"], str):
        raise InputError('Name the other field in text, as {"field": "price"}.')
    parts, depth = value["field"].strip().replace(".", "__").split("__"), len(lookup.followed)
    if depth and (tuple(parts[:depth]) != lookup.followed or len(parts) == depth):
        raise InputError(
            f"Name another field of the same related row, as {quoted('__'.join([*lookup.followed, 'FIELD']))}. To "
            "compare with a field of the listed row, put that one in the key."
        )
    return parts[depth:]


def comparison(selection: Selection, field: Field, rest: Sequence[str], path: Sequence[str]) -> Condition:
    """Return the condition that compares two values. It never holds where one of them is empty or hidden."""
    other, kind, lookups = _operand(selection, path), _kind(field), list(rest)
    if kind == "datetime" and lookups[:1] == ["date"]:
        kind, lookups = "date", lookups[1:]
    if kind != (others := _kind(other.field)):
        advice = f'Write "{field.name}__date" in the key.' if (kind, others) == ("datetime", "date") else ""
        advice = advice or "Name a field of the same kind."
        raise InputError(f"{field.name} is a {kind} and {other.field.name} is a {others}. {advice}")
    offered = (*_LOOKUPS, *(TEXT_LOOKUPS if kind == "text" else ()))
    if ("__".join(lookups) or "exact") not in offered:
        raise InputError(f"Two fields are compared with one of these lookups: {listed(offered)}.")
    query = Q(**{"__".join([field.name, *rest]): other.expression})
    return Condition(query, selection.names.reads(field) | other.reads)


def _kind(field: Field) -> str:
    """Return a name that is the same for fields that the database can compare."""
    adapter = adapter_of(field)
    if field.is_relation or not field.concrete or not adapter.has_order or adapter.other_columns:
        raise InputError(f"{field.name} holds no single plain value, so it cannot be compared with this field.")
    if adapter.kind in ("integer", "decimal", "number"):
        return "number"
    return "text" if adapter.is_text else str(adapter.column.get_internal_type().removesuffix("Field").lower())


def _operand(selection: Selection, path: Sequence[str]) -> _Operand:
    field = selection.names.target(path[0])
    if len(path) == 1:
        return _Operand(F(field.name), field, selection.names.reads(field))
    if not field.is_relation or is_reverse(field) or field.many_to_many:
        raise InputError(f"The other field can be reached only through foreign keys, and {field.name} is not one.")
    other, key = selection.through(field.related_model, field.name), field.target_field.name
    other.queryset = other.queryset.filter(
        Q(**{f"{key}__in": selection.queryset.order_by().values(field.attname)}),
        pk__in=selection.linked_rows(field).order_by().values("pk"),
    )
    inner = _operand(other, path[1:])
    other.needs |= inner.reads
    related = other.every_row.filter(pk__in=other.subquery(), **{key: OuterRef(field.attname)}).order_by()
    value = Subquery(related.values(handrail_value=inner.expression)[:1])
    return _Operand(value, inner.field, selection.names.reads(field))
