"""A model field's value as JSON and back, without loss."""

import base64
import datetime
import json
import math
import re
from decimal import Decimal
from types import SimpleNamespace
from typing import Any, TypeAlias
from uuid import UUID

from django.conf import settings
from django.db import models
from django.utils import timezone
from django.utils.duration import duration_iso_string
from django.utils.functional import Promise

Field: TypeAlias = Any
"""Any model field. Django's stubs split fields, relations and generated columns into types that share too little."""
_AS_THEY_ARE = (str, int, bool, type(None))


def column_of(field: Field) -> Field:
    """The field that says what type of value ``field`` holds."""
    while field.is_relation:
        field = field.target_field
    return field.output_field if field.generated else field


def encode(field: Field, value: Any) -> Any:
    """``value`` as JSON. Equal values of one field are written alike, apart from what ``same`` allows for."""
    field = column_of(field)
    if value is None:
        return None
    if isinstance(field, models.JSONField):
        return json.loads(json.dumps(value, cls=field.encoder, allow_nan=False))
    if isinstance(field, models.FileField):
        return str(getattr(value, "name", value) or "")
    if hasattr(field, "base_field") and isinstance(value, list | tuple):
        return [encode(field.base_field, item) for item in value]
    return _plain(field, field.to_python(str(value) if isinstance(value, Promise) else value))


def _plain(field: Field, value: Any) -> Any:
    if type(value) in _AS_THEY_ARE:
        return value
    if isinstance(value, models.Choices):
        return _plain(field, value.value)
    if isinstance(value, datetime.datetime):
        if settings.USE_TZ:
            value = (value if timezone.is_aware(value) else timezone.make_aware(value)).astimezone(datetime.UTC)
        return value.isoformat()
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, datetime.timedelta):
        return duration_iso_string(value)
    if isinstance(value, float):
        return value if math.isfinite(value) else repr(value)
    if isinstance(value, Decimal):
        return format(value, "f") if abs(value.adjusted()) < 1000 else str(value)
    if isinstance(value, bytes | bytearray | memoryview):
        return base64.b64encode(value).decode()
    if isinstance(value, str | UUID):
        return "".join(str(value))
    return field.value_to_string(SimpleNamespace(**{getattr(field, "attname", "value"): value}))


def decode(field: Field, data: Any) -> Any:
    """The inverse of ``encode``. The result shares nothing with ``data``."""
    field = column_of(field)
    if data is None or isinstance(field, models.FileField):
        return data
    if isinstance(field, models.JSONField):
        return json.loads(json.dumps(data), cls=field.decoder)
    if isinstance(field, models.BinaryField):
        return base64.b64decode(data)
    if hasattr(field, "base_field") and isinstance(data, list):
        return [decode(field.base_field, item) for item in data]
    return field.to_python(data)


def read(field: Field, row: models.Model) -> Any:
    """A row's value of ``field``, encoded."""
    return encode(field, getattr(row, field.attname))


def same(field: Field, left: Any, right: Any) -> bool:
    """Whether two encoded values mean the same: 1.5 is 1.50, but in JSON true is not 1."""
    field = column_of(field)
    if isinstance(field, models.JSONField):
        return json.dumps(left, sort_keys=True) == json.dumps(right, sort_keys=True)
    if isinstance(field, models.DecimalField) and None not in (left, right):
        return Decimal(left) == Decimal(right)
    return bool(left == right)


def is_unedited(field: Field, before: Any, now: Any) -> bool:
    """Whether ``now`` is the encoded value ``before``, or what a browser makes of it when it saves another field."""
    if field.many_to_many:
        return bool(before == now)
    before, now = with_plain_line_ends(field, before), with_plain_line_ends(field, now)
    if _holds_text(field) and not now:
        return not as_posted(field, before)
    return same(field, before, now) or same(field, as_posted(field, before), now)


def as_posted(field: Field, value: Any) -> Any:
    """Return a value less what an untouched form does not keep: line ends, outer whitespace and microseconds."""
    if _holds_text(field) and isinstance(value, str):
        return with_plain_line_ends(field, value).strip() or (None if field.null else "")
    if isinstance(field, models.DateTimeField | models.TimeField) and value is not None:
        return re.sub(r"\.\d+", "", str(value))
    return value


def with_plain_line_ends(field: Field, value: Any) -> Any:
    """Return a text with a line feed for each line end, and any other value as it is."""
    return re.sub(r"\r\n?", "\n", value) if _holds_text(field) and isinstance(value, str) else value


def _holds_text(field: Field) -> bool:
    return isinstance(field, models.CharField | models.TextField)


def storable(value: Any) -> bool:
    """Whether every database can take this key or search term. Some raise where others find nothing."""
    if isinstance(value, list | tuple):
        return all(map(storable, value))
    if isinstance(value, dict):
        return storable([*value, *value.values()])
    if isinstance(value, str):
        return "\x00" not in value and value.encode(errors="ignore").decode() == value
    return not isinstance(value, int) or -(2**63) <= value < 2**63
