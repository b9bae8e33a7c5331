"""These helpers name and copy model instances."""

import copy
import json
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime
from decimal import Decimal
from typing import Any, TypeVar

from django.core.exceptions import ValidationError
from django.db.models import AutoField, BigAutoField, CompositePrimaryKey, ManyToManyField, Model, QuerySet
from django.db.models.fields.files import FieldFile

from handrail.db.querysets import keyed
from handrail.entities.fields.base import Field
from handrail.entities.fields.parsing import storable
from handrail.entities.fields.registry import adapter_of

_WHOLE = re.compile(r"(\d{1,15})\.0+")
_PLAIN_NUMBER = re.compile(r"[0-9]{1,18}")
_COUNTERS = frozenset({AutoField, BigAutoField})
_REFERENCE = re.compile(r"([^\W\d]\w*\.\w+):(.+)", re.DOTALL)
ModelT = TypeVar("ModelT", bound=Model)
MUTABLE = (dict, list, set, bytearray)
_IMMUTABLE = frozenset({str, int, bool, float, Decimal, datetime, type(None)})
CACHE = "_prefetched_objects_cache"
_LACKS_MEMBERS = "handrail_lacks_members"


def type_of(model: type[Model] | Model) -> str:
    return model._meta.label_lower


def id_of(model: type[Model] | Model, key: Any) -> str:
    """Return a primary key as text. A composite key is a JSON list."""
    field = model._meta.pk
    if isinstance(field, CompositePrimaryKey):
        parts = [str(adapter_of(part).encode(value)) for part, value in zip(field.fields, key, strict=True)]
        return json.dumps(parts, separators=(",", ":"), ensure_ascii=False)
    return str(key if type(key) is int else adapter_of(field).encode(key))


def key_of(model: type[Model], text: object) -> Any:
    """Return the primary key that ``text`` spells, or ``None`` if no row could have it."""
    field = model._meta.pk
    if type(text) is str and _PLAIN_NUMBER.fullmatch(text) and type(field) in _COUNTERS:
        return int(text)
    # Spreadsheets and data frames write 7 as 7.0. A float with more digits may have lost some.
    target: Field = field
    while target.is_relation:
        target = target.target_field
    is_number = adapter_of(target).kind == "integer"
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
            key = tuple(adapter_of(part).decode(str(value)) for part, value in zip(field.fields, parts, strict=True))
        else:
            key = None if isinstance(text, list) else adapter_of(field).decode(str(text))
    except (ValidationError, ValueError, RecursionError):
        return None
    return key if storable(key) else None


def ids_among(rows: QuerySet[Any], ids: Iterable[str]) -> set[str]:
    """Return those of these ids that a row of the queryset has."""
    model = rows.model
    keys = [key for row_id in ids if (key := key_of(model, row_id)) is not None]
    return {id_of(model, key) for key in rows.filter(keyed(model, keys)).values_list("pk", flat=True)}


def reference_to(row: Model) -> str | None:
    """Return ``type:id``, or ``None`` for an unsaved row."""
    return None if is_new(row) else f"{type_of(row)}:{id_of(row, row.pk)}"


def split_reference(text: str) -> tuple[str, str] | None:
    """Return a reference's type and id, or ``None`` for other text."""
    match = _REFERENCE.fullmatch(text.lstrip())
    return (match[1].lower(), match[2]) if match else None


def is_new(row: Model) -> bool:
    return row._state.adding or row.pk is None


def detached(value: Any) -> Any:
    """Return a copy of a column's value."""
    if isinstance(value, FieldFile):
        return value.name
    return copy.deepcopy(value) if isinstance(value, MUTABLE) else value


def columns_of(row: Model) -> dict[str, Any]:
    """Return the loaded values, by attribute name."""
    loaded = row.__dict__
    return {
        name: value if type(value := loaded[name]) in _IMMUTABLE else adapter_of(field).copy(detached(value))
        for field in row._meta.concrete_fields
        if (name := field.attname) in loaded
    }


def copy_of(row: ModelT) -> ModelT:
    """Return a copy that can be changed without touching ``row``."""
    twin = copy.copy(row)
    twin.__dict__.update(columns_of(row))
    twin.__dict__.pop(CACHE, None)
    return twin


def holds_members(field: Field, row: Model) -> bool:
    """Return whether a row keeps a field's members in memory, as a revision does, so that no query finds them."""
    is_special = type(field) is not ManyToManyField and not is_new(row)
    return is_special and not isinstance(getattr(row, field.name).all(), QuerySet)


@contextmanager
def known_to_lack_members(rows: Collection[Model]) -> Iterator[None]:
    """Spare ``member_ids`` its queries during the block, for rows that the caller knows to have no links."""
    for row in rows:
        vars(row._state)[_LACKS_MEMBERS] = True
    try:
        yield
    finally:
        for row in rows:
            del vars(row._state)[_LACKS_MEMBERS]


def member_ids(field: Field, stored: Model | None, among: Collection[str] | None = None) -> list[str]:
    """Return the stored members of a many-to-many field: all, or those ``among`` some ids."""
    if stored is None or _LACKS_MEMBERS in vars(stored._state):
        return []
    if holds_members(field, stored):
        ids = sorted(id_of(member, member.pk) for member in getattr(stored, field.name).all())
        return ids if among is None else [each for each in ids if each in among]
    # Not through what the policy's query has prefetched, which may be some of them.
    members = getattr(copy_of(stored) if vars(stored).get(CACHE) else stored, field.name).using(stored._state.db)
    if among is not None:
        members = members.filter(pk__in={key_of(field.related_model, each) for each in among} - {None})
    return sorted(id_of(field.related_model, key) for key in members.values_list("pk", flat=True))
