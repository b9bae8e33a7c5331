"""Database connections outside Django's usual request: in a long-lived process, or in a view that runs tools."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from django.db import connections, transaction
from django.views.decorators.csrf import csrf_exempt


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


def without_request_transaction(view: Callable[..., Any]) -> Callable[..., Any]:
    """Exempt from ``ATOMIC_REQUESTS``: on SQLite a call's transaction must begin with a write."""
    for alias in connections:
        view = transaction.non_atomic_requests(alias)(view)
    return view


def endpoint(view: Callable[..., Any]) -> Callable[..., Any]:
    """No cookie authenticates this view, so it needs neither a CSRF token nor a login."""
    from django.contrib.auth.decorators import login_not_required

    return without_request_transaction(login_not_required(csrf_exempt(view)))
