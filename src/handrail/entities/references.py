"""Ids and references: ``42`` and ``blog.article:42``."""

import json
import re
from typing import Any

from django.core.exceptions import ValidationError
from django.db.models import CompositePrimaryKey, IntegerField, Model

from handrail.entities.values import column_of, decode, encode, storable

_WHOLE = re.compile(r"(\d{1,15})\.0+")
_REFERENCE = re.compile(r"([^\W\d]\w*\.\w+):(.+)", re.DOTALL)


def type_of(model: type[Model] | Model) -> str:
    return model._meta.label_lower


def id_of(model: type[Model] | Model, key: Any) -> str:
    """A primary key as text. A composite key is a JSON list."""
    field = model._meta.pk
    if isinstance(field, CompositePrimaryKey):
        parts = [str(encode(part, value)) for part, value in zip(field.fields, key, strict=True)]
        return json.dumps(parts, separators=(",", ":"), ensure_ascii=False)
    return str(key if type(key) is int else encode(field, key))


def key_of(model: type[Model], text: object) -> Any:
    """The primary key that ``text`` spells, or ``None`` if no row of this model could have it."""
    field = model._meta.pk
    # Spreadsheets and data frames write 7 as 7.0. A float with more digits may have lost some.
    is_number = not isinstance(field, CompositePrimaryKey) and isinstance(column_of(field), IntegerField)
    if is_number and isinstance(text, float | str) and (whole := _WHOLE.fullmatch(str(text))):
        text = whole[1]
    if isinstance(text, bool) or not isinstance(text, str | int | list):
        return None
    key: Any
    try:
        if isinstance(field, CompositePrimaryKey):
            parts = json.loads(text) if isinstance(text, str) else text
            if not isinstance(parts, list):
                return None
            key = tuple(decode(part, str(value)) for part, value in zip(field.fields, parts, strict=True))
        else:
            key = None if isinstance(text, list) else decode(field, str(text))
    except (ValidationError, ValueError, RecursionError):
        return None
    return key if storable(key) else None


def reference_to(row: Model) -> str | None:
    """``None`` for a row that is not saved."""
    return None if is_new(row) else f"{type_of(row)}:{id_of(row, row.pk)}"


def split_reference(text: str) -> tuple[str, str] | None:
    """The type and the id of a reference, or ``None`` for any other text."""
    match = _REFERENCE.fullmatch(text.lstrip())
    return (match[1].lower(), match[2]) if match else None


def is_new(row: Model) -> bool:
    return row._state.adding or row.pk is None
