"""This module refuses a row that is too large for MariaDB or MySQL, which would drop the connection."""

from collections.abc import Iterable
from typing import Any

from django.db import connections

from handrail.exceptions import InputError

_SMALL_VALUE_BYTES = 256 * 1024
_STATEMENT_BYTES = 8192
_ESCAPED = b"\0\n\r\\'\"\x1a"


def check_fit(alias: str, row: Iterable[Any]) -> None:
    """Raise ``InputError`` if the database would hang up on a row with these values."""
    connection = connections[alias]
    if connection.vendor != "mysql":
        return
    large = [value for value in row if isinstance(value, str | bytes) and len(value) > _SMALL_VALUE_BYTES]
    if not large:
        return
    encoded = [value.encode() if isinstance(value, str) else value for value in large]
    size = _STATEMENT_BYTES + sum(2 * len(data) - len(data.translate(None, _ESCAPED)) for data in encoded)
    with connection.cursor() as cursor:
        cursor.execute("SELECT @@max_allowed_packet")
        [limit] = cursor.fetchone()
    if size > limit:
        raise InputError(
            f"This takes {size} bytes to store, and the site's database accepts {limit} at a time "
            "(max_allowed_packet). Send less, or ask the site to raise that limit."
        )
