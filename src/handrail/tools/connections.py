"""Database connections for a call that no request's start and end look after."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django.db import connections


@contextmanager
def recycled_connections() -> Iterator[None]:
    """Replace this thread's dead connections first, and afterwards close those that the block opened.

    A live connection that was open already is its owner's, who may have a transaction, a cursor or a lock on it.
    Django's ``close_old_connections`` would close it.
    """
    theirs = []
    for connection in connections.all(initialized_only=True):
        if connection.connection is None:
            continue
        if _in_transaction(connection) or connection.is_usable():
            theirs.append(connection)
        else:
            connection.close()
    try:
        yield
    finally:
        # A framework's threads come and go, and nothing else would close what they leave behind.
        for connection in connections.all(initialized_only=True):
            if connection not in theirs:
                connection.close()


def _in_transaction(connection: Any) -> bool:
    return bool(connection.in_atomic_block or not connection.get_autocommit())
