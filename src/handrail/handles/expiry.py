"""This module finds the handle table and deletes expired rows."""

import time
from collections.abc import Callable
from typing import Any

from django.apps import apps
from django.db import router, transaction
from django.db.models import QuerySet
from django.utils import timezone

BATCH = 500
SWEEP_SECONDS = 60
_next_sweep = 0.0


def database() -> str:
    """Return the primary database of the handles. A replica may not have the last call's changes yet."""
    return router.db_for_write(apps.get_model("handrail", "Handle"))


def table() -> QuerySet[Any]:
    return QuerySet(apps.get_model("handrail", "Handle"), using=database())


expiring: list[Callable[[], QuerySet[Any]]] = [lambda: table().filter(expires_at__lte=timezone.now())]
"""The rows that are due to go. The app's ``ready()`` adds old history to the handles."""
erasing: list[Callable[..., None]] = []
"""What erases old values from the rows that stay. Each takes ``whole``, or else does one small batch."""


def purge_batch() -> int:
    """Delete one small batch of each kind of expired row, and count them."""
    return sum(_delete_batch(expired()) for expired in expiring)


def _delete_batch(expired: QuerySet[Any]) -> int:
    keys = list(expired.values_list("pk", flat=True)[:BATCH])
    return expired.filter(pk__in=keys).delete()[0] if keys else 0


def purge() -> int:
    """Delete every expired row, in batches that hold no lock for long, and count them."""
    count = sum(iter(purge_batch, 0))
    for erase in erasing:
        erase(whole=True)
    return count


def sweep() -> None:
    """Purge a batch after this transaction: once a minute in each process, and on every write while there is more."""
    if time.monotonic() >= _next_sweep:
        transaction.on_commit(_sweep, database(), robust=True)


def _sweep() -> None:
    global _next_sweep  # noqa: PLW0603 - one timer for the process
    _next_sweep = time.monotonic() + SWEEP_SECONDS
    if purge_batch() >= BATCH:
        _next_sweep = 0.0
    for erase in erasing:
        erase(whole=False)
