"""Copying and locking rows."""

import copy
from collections.abc import Collection
from datetime import datetime
from decimal import Decimal
from typing import Any, TypeVar

from django.db import connections
from django.db.models import Model, Q, QuerySet
from django.db.models.fields.files import FieldFile

from handrail.prepared import by_keys
from handrail.tools import Context

ModelT = TypeVar("ModelT", bound=Model)
MUTABLE = (dict, list, set, bytearray)
_IMMUTABLE = frozenset({str, int, bool, float, Decimal, datetime, type(None)})


def detached(value: Any) -> Any:
    """A column's value, safe from changes made in place to the original."""
    if isinstance(value, FieldFile):
        return value.name
    return copy.deepcopy(value) if isinstance(value, MUTABLE) else value


def columns_of(row: Model) -> dict[str, Any]:
    """The values that are loaded, by attribute name."""
    loaded = row.__dict__
    return {
        name: value if type(value := loaded[name]) in _IMMUTABLE else detached(value)
        for field in row._meta.concrete_fields
        if (name := field.attname) in loaded
    }


def copy_of(row: ModelT) -> ModelT:
    """An instance that can be changed without touching ``row``."""
    twin = copy.copy(row)
    twin.__dict__.update(columns_of(row))
    twin.__dict__.pop("_prefetched_objects_cache", None)
    return twin


def keyed(model: type[Model], keys: Collection[Any]) -> Q:
    """``pk__in``. SQLite gets composite keys as one chain of ORs, and refuses a long one."""
    if not model._meta.is_composite_pk or not keys:
        return Q(pk__in=keys)
    every = list(keys)
    return Q(*(Q(pk__in=every[start : start + 200]) for start in range(0, len(every), 200)), _connector=Q.OR)


def with_keys(rows: QuerySet[Any], keys: Collection[Any]) -> list[Any]:
    """Those of ``rows`` that have these keys, in key order."""
    found = by_keys(rows, keys)
    return list(rows.filter(keyed(rows.model, keys)).order_by("pk")) if found is None else found


def lock(ctx: Context, model: type[Model], alias: str, keys: Collection[Any]) -> None:
    """Hold these rows until the call ends, taking them in key order so that no two calls wait for each other."""
    ctx.work.join(alias)
    features = connections[alias].features
    if not features.has_select_for_update or not connections[alias].in_atomic_block:
        return
    # Apart from the policy's query, whose joins and grouping a database may refuse to lock.
    rows: QuerySet[Any] = QuerySet(model, using=alias).filter(keyed(model, keys)).order_by("pk")
    rows = rows.select_for_update(no_key=features.has_select_for_no_key_update)
    has_parent_tables = model._meta.concrete_model._meta.parents  # type: ignore[union-attr]
    list(rows.values_list() if has_parent_tables else rows.values_list("pk"))
