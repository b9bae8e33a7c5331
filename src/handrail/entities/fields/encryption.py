"""This module recognises encrypted fields."""

import datetime
from contextlib import suppress
from functools import cache
from typing import Any

from django.db import connections, router

from handrail.entities.fields.base import Field
from handrail.entities.fields.code_owners import is_djangos

_TEXT = "probe@example.org"
_SAMPLES = (_TEXT, _TEXT.encode(), 1, datetime.datetime(2001, 2, 3, tzinfo=datetime.UTC), "04:05:06", "1" * 32)


@cache
def is_encrypted(field: Field) -> bool:
    """Return whether a field encrypts what it stores, going by what it would send to the database."""
    if hasattr(field, "base_field") and is_encrypted(field.base_field):
        return True
    if field.is_relation or is_djangos(type(field)):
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
