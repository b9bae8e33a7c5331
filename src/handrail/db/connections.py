"""These helpers manage connections in a long-lived process, or in a view that runs tools."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import copy_context
from typing import Any, TypeVar

from django.db import connections, transaction
from django.views.decorators.csrf import csrf_exempt

T = TypeVar("T")


@contextmanager
def recycled_connections() -> Iterator[None]:
    """Replace this thread's dead connections first, and afterwards close those that the block opened.

    A live connection that was open already is its owner's, who may have a transaction, a cursor or a lock on it.
    Django's ``close_old_connections`` would close it.
    """
    already_open = []
    for connection in connections.all(initialized_only=True):
        if connection.connection is None:
            continue
        if connection.in_atomic_block or not connection.get_autocommit() or connection.is_usable():
            already_open.append(connection)
        else:
            connection.close()
    try:
        yield
    finally:
        # A framework's threads come and go, and nothing else would close what they leave behind.
        for connection in connections.all(initialized_only=True):
            if connection not in already_open:
                connection.close()


def on_own_thread(step: Callable[[], T]) -> T:
    """Wait for ``step`` on a new thread. It shares this thread's open transactions, and nothing else."""
    opened = [one for one in connections.all(initialized_only=True) if one.connection is not None]
    lent = [one for one in opened if one.in_atomic_block or not one.get_autocommit()]

    def run() -> T:
        with ExitStack() as stack:
            for connection in lent:
                connection.inc_thread_sharing()
                stack.callback(connection.dec_thread_sharing)
                connections[connection.alias] = connection
            with recycled_connections():
                return step()

    with ThreadPoolExecutor(1) as pool:
        return pool.submit(copy_context().run, run).result()


def without_request_transaction(view: Callable[..., Any]) -> Callable[..., Any]:
    """Exempt a view from ``ATOMIC_REQUESTS``. On SQLite a call's transaction must begin with a write."""
    for alias in connections:
        view = transaction.non_atomic_requests(alias)(view)
    return view


def endpoint(view: Callable[..., Any]) -> Callable[..., Any]:
    """Exempt a view from the CSRF check, login and ``ATOMIC_REQUESTS``. No cookie may authenticate it."""
    from django.contrib.auth.decorators import login_not_required

    return without_request_transaction(login_not_required(csrf_exempt(view)))
