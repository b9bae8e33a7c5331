"""This module waits for SQLite's one write lock."""

import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from django.db import OperationalError, connections

WAIT_SECONDS = 30
_queues: dict[str, threading.Lock] = {}


def begin_writing(alias: str, begin: Callable[[], object]) -> None:
    """Call ``begin``, which opens a transaction, and take the write lock in it."""
    connection, deadline = connections[alias], time.monotonic() + WAIT_SECONDS

    def lock() -> None:
        # SQLite makes a writer wait only if its transaction has read nothing yet; after a read it fails at once.
        # This pragma is a write that needs no table and changes no data.
        with connection.cursor() as cursor:
            cursor.execute("PRAGMA incremental_vacuum(1)")

    # SQLite favours whoever has waited least, so a process's threads queue here and ask it one at a time.
    # A thread that is in a transaction may be the one that the queue waits for.
    queue = threading.Lock() if connection.in_atomic_block else _queues.setdefault(alias, threading.Lock())
    if not queue.acquire(timeout=WAIT_SECONDS):
        raise OperationalError("database is locked")
    try:
        _retry_while_busy(begin, deadline)  # With the transaction mode IMMEDIATE, it is this that waits.
        _retry_while_busy(lock, deadline)
    finally:
        queue.release()


@contextmanager
def open_to_readers(alias: str) -> Iterator[None]:
    """Let others read during the block's long transaction. Without WAL, its changes then stay in memory."""
    connection = connections[alias]

    def pragma(text: str) -> object:
        with connection.cursor() as cursor:
            return next(iter(cursor.execute(f"PRAGMA {text}").fetchone() or ()), None)

    if connection.vendor != "sqlite" or pragma("journal_mode") == "wal":
        yield
        return
    pragma("cache_spill = OFF")
    try:
        yield
    finally:
        pragma("cache_spill = ON")


def _retry_while_busy(step: Callable[[], object], deadline: float) -> None:
    while True:
        started = time.monotonic()
        try:
            step()
        except OperationalError as error:
            busy = getattr(error.__cause__, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY
            # A refusal without a wait means that an outer transaction has read already, and waiting cannot help.
            if not busy or not started + 0.05 < time.monotonic() < deadline:
                raise
        else:
            return
