"""Reading one field of many rows at once. What the field's adapter would decide for each value is decided once."""

import datetime
from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal
from functools import cache
from operator import attrgetter
from types import NoneType
from typing import Any
from uuid import UUID

from django.conf import settings
from django.db import models
from django.utils import timezone

from handrail.entities.fields.base import Field, FieldAdapter
from handrail.entities.fields.parsing import as_json
from handrail.entities.fields.registry import adapter_of
from handrail.entities.fields.scalars import DateTimeAdapter
from handrail.entities.fields.structures import RelationAdapter

_UNCHANGED_BY: dict[Any, type] = {
    models.BooleanField.to_python: bool,
    models.CharField.to_python: str,
    models.DateField.to_python: datetime.date,
    models.DateTimeField.to_python: datetime.datetime,
    models.DecimalField.to_python: Decimal,
    models.DurationField.to_python: datetime.timedelta,
    models.FloatField.to_python: float,
    models.IntegerField.to_python: int,
    models.TextField.to_python: str,
    models.TimeField.to_python: datetime.time,
    models.UUIDField.to_python: UUID,
}
"""The type of the values that each of Django's own ``to_python`` methods returns as they are."""
_READING = attrgetter("get", "read", "read_many")


def read_column(field: Field, rows: Sequence[models.Model]) -> list[Any]:
    """Return each row's data, as the adapter's ``read_many`` does."""
    adapter = adapter_of(field)
    if (kind := _plain_type(adapter)) is None:
        return adapter.read_many(rows)
    values = list(map(attrgetter(field.attname), rows))
    if not {*map(type, values)} <= {kind, NoneType}:
        return list(map(adapter.encode, values))
    return values if kind in (str, int, bool) else [as_json(value, str) for value in values]


def show_column(field: Field, rows: Sequence[models.Model]) -> list[Any]:
    """Return each row's data as a caller reads it."""
    adapter = adapter_of(field)
    if type(adapter) is DateTimeAdapter and settings.USE_TZ and _plain_type(adapter):
        moments, zone = list(map(attrgetter(field.attname), rows)), timezone.get_current_timezone()
        if all(each is None or (type(each) is datetime.datetime and each.tzinfo is datetime.UTC) for each in moments):
            with suppress(OverflowError):
                return [each and each.astimezone(zone).isoformat() for each in moments]
    column = read_column(field, rows)
    if type(adapter).show is FieldAdapter.show and {*map(type, column)} <= {str, NoneType}:
        return column
    return list(map(adapter.show, column))


@cache
def _plain_type(adapter: FieldAdapter) -> type | None:
    """Return the type whose values ``as_json`` alone turns into this field's data, if no other code has a say."""
    kind = type(adapter)
    if _READING(kind) != _READING(FieldAdapter):
        return None
    while type(adapter) is RelationAdapter:
        adapter = adapter.target
    is_stock = type(adapter).encode is FieldAdapter.encode
    return _UNCHANGED_BY.get(getattr(adapter.column.to_python, "__func__", None)) if is_stock else None
