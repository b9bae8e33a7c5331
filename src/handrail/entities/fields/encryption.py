"""Recognising encrypted fields, and keeping their values and secrets out of the JSON that Handrail stores.

A stored draft, history entry or proposed write is a *record*. ``encrypted`` moves its sensitive parts into one token
under the key ``"encrypted"``, and ``decrypted`` puts them back. The key comes from ``SECRET_KEY``. A field's own cipher
cannot serve: it takes only values of the field's type, and some turn 0 into null or a number into text.
"""

import base64
import datetime
import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import cache
from typing import Any

from cryptography.fernet import Fernet, InvalidToken, MultiFernet
from django.apps import apps
from django.conf import settings
from django.db import connections, router
from django.db.models import Model
from django.utils.crypto import salted_hmac

from handrail.entities.fields.secrets import is_secret_name, secrets_in
from handrail.entities.fields.values import Field

UNREADABLE = "Its values were encrypted with a SECRET_KEY that the site no longer has."
_BY_FIELD = ("changes", "cleaned", "defaults")
"""The parts of a record that map field names to values."""
_TEXT = "probe@example.org"
_SAMPLES = (_TEXT, _TEXT.encode(), 1, datetime.datetime(2001, 2, 3, tzinfo=datetime.UTC), "04:05:06", "1" * 32)


@cache
def is_encrypted(field: Field) -> bool:
    """Return whether a field encrypts what it stores, going by what it would send to the database."""
    if hasattr(field, "base_field") and is_encrypted(field.base_field):
        return True
    if field.is_relation or type(field).__module__.startswith("django."):
        return False
    # A field that leaves the work to the database, as pgcrypto's do, shows it only in its name.
    if any("crypt" in kind.__name__.lower() or "PGP" in kind.__name__ for kind in type(field).__mro__):
        return True
    for sample in _SAMPLES if hasattr(field, "from_db_value") else ():
        # A field may refuse a sample of the wrong type in any way.
        with suppress(Exception):
            return _scrambles(field, field.to_python(sample))
    return False


def _scrambles(field: Field, value: Any) -> bool:
    """Return whether one value is stored differently each time, or a text so that it cannot be read."""
    connection = connections[router.db_for_write(field.model)]
    first, second = (_as_sent(field.get_db_prep_save(value, connection)) for _ in range(2))
    if not isinstance(first, str | bytes):
        return False
    return first != second or (value == _TEXT and len(first) >= len(_TEXT) and _TEXT not in str(first).lower())


def _as_sent(value: Any) -> Any:
    # The PostgreSQL drivers wrap bytes in an object of their own.
    value = getattr(value, "obj", getattr(value, "adapted", value))
    return bytes(value) if isinstance(value, memoryview | bytearray) else value


@cache
def _encrypted_columns(model: type[Model]) -> frozenset[str]:
    return frozenset(field.name for field in model._meta.concrete_fields if is_encrypted(field))


@cache
def _may_label_with_encrypted(model: type[Model]) -> bool:
    """Return whether this model, or one that its foreign keys lead to, has an encrypted column."""
    reached = [model]
    for each in reached:
        related: set[Any] = {field.related_model for field in each._meta.concrete_fields if field.is_relation}
        reached += related - {*reached}
    return any(map(_encrypted_columns, reached))


def _is_sensitive(model: type[Model], name: str, value: Any) -> bool:
    if name in _encrypted_columns(model) or is_secret_name(name) or any(secrets_in(value)):
        return True
    if not isinstance(value, dict) or "change" not in value:
        return False
    # An inline's changes do not say which model its rows are of.
    names = {*_keys(value)}
    return any(names & _encrypted_columns(each) for each in apps.get_models())


def _keys(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        yield from value
    for item in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from _keys(item)


def encrypted(model: type[Model], record: Mapping[str, Any]) -> dict[str, Any]:
    """Return a record about a row of ``model`` as it is to be stored. A sensitive field says only that it was set."""
    stored, moved = dict(record), dict[str, Any]()
    for part in _BY_FIELD:
        if names := [name for name, value in record.get(part, {}).items() if _is_sensitive(model, name, value)]:
            moved[part] = {name: record[part][name] for name in names}
            stored[part] = record[part] | {name: {"secret": True} for name in names}
    if "label" in record and _may_label_with_encrypted(model):
        moved["label"] = stored.pop("label")
    return stored | {"encrypted": _cipher().encrypt(json.dumps(moved).encode()).decode()} if moved else stored


def decrypted(stored: Mapping[str, Any]) -> dict[str, Any]:
    """Return a stored record whole. If the site no longer has the key, the record still has its ``"encrypted"``."""
    record = dict(stored)
    if "encrypted" in record:
        with suppress(InvalidToken):
            for part, value in json.loads(_cipher().decrypt(record["encrypted"])).items():
                record[part] = record[part] | value if part in _BY_FIELD else value
            del record["encrypted"]
    return record


def rewritten(stored: Mapping[str, Any], rewrite: Callable[[dict[str, Any]], dict[str, Any]]) -> dict[str, Any]:
    """Return a stored record with ``rewrite`` applied both to its open parts and to its encrypted ones."""
    record = rewrite(dict(stored))
    if "encrypted" in record:
        with suppress(InvalidToken):
            moved = json.loads(_cipher().decrypt(record["encrypted"]))
            if (changed := rewrite(moved)) != moved:
                record["encrypted"] = _cipher().encrypt(json.dumps(changed).encode()).decode()
    return record


def _cipher() -> MultiFernet:
    secrets = (settings.SECRET_KEY, *settings.SECRET_KEY_FALLBACKS)
    keys = (salted_hmac("handrail.encryption", "records", secret, algorithm="sha256").digest() for secret in secrets)
    return MultiFernet([Fernet(base64.urlsafe_b64encode(key)) for key in keys])
