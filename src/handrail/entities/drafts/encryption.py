"""This module decides which stored values must be encrypted.

A field's own cipher cannot serve: it takes only values of the field's type, and some turn 0 into null.
"""

from collections.abc import Iterator
from functools import cache
from typing import Any

from django.apps import apps
from django.db.models import Model

from handrail.entities.fields.encryption import is_encrypted
from handrail.entities.fields.secrets import is_secret_name, members_of, secrets_in

_SIDES = frozenset({"old", "new"})
_PLAIN = frozenset({str, int, float, bool, type(None)})


@cache
def _encrypted_columns(model: type[Model]) -> frozenset[str]:
    return frozenset(field.name for field in model._meta.concrete_fields if is_encrypted(field))


@cache
def may_label_with_encrypted(model: type[Model]) -> bool:
    """Return whether this model, or one that its foreign keys lead to, has an encrypted column."""
    reached = [model]
    for each in reached:
        related: set[Any] = {field.related_model for field in each._meta.concrete_fields if field.is_relation}
        reached += related - {*reached}
    return any(map(_encrypted_columns, reached))


def is_sensitive(model: type[Model], name: str, value: Any) -> bool:
    if name in _encrypted_columns(model) or is_secret_name(name):
        return True
    if type(value) is dict and value.keys() <= _SIDES and _PLAIN.issuperset(map(type, value.values())):
        return False  # Most changes are of one plain value, which has no keys.
    if any(secrets_in(value)):
        return True
    if not isinstance(value, dict) or "change" not in value:
        return False
    # An inline's changes do not say which model its rows are of.
    names = {*_keys(value)}
    return any(names & _encrypted_columns(each) for each in apps.get_models())


def _keys(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        yield from value
    for item in members_of(value).values():
        yield from _keys(item)
