"""The handle table, and the removal of its expired rows."""

import time
from typing import Any

from django.apps import apps
from django.db import router, transaction
from django.db.models import QuerySet
from django.utils import timezone

BATCH = 500
SWEEP_SECONDS = 60
_next_sweep = 0.0


def database() -> str:
    """Where handles live. They are read there too: a replica may not have the last call's changes yet."""
    return router.db_for_write(apps.get_model("handrail", "Handle"))


def table() -> QuerySet[Any]:
    return QuerySet(apps.get_model("handrail", "Handle"), using=database())


def purge_batch() -> int:
    """Delete one small batch of expired handles, and count them."""
    expired = table().filter(expires_at__lte=timezone.now())
    keys = list(expired.values_list("pk", flat=True)[:BATCH])
    return expired.filter(pk__in=keys).delete()[0] if keys else 0


def purge() -> int:
    """Delete every expired handle, in batches that hold no lock for long, and count them."""
    return sum(iter(purge_batch, 0))


def sweep() -> None:
    """Purge a batch after this transaction: once a minute in each process, and on every write while there is more."""
    if time.monotonic() >= _next_sweep:
        transaction.on_commit(_sweep, database(), robust=True)


def _sweep() -> None:
    global _next_sweep  # noqa: PLW0603 - one timer for the process
    _next_sweep = time.monotonic() + SWEEP_SECONDS
    if purge_batch() == BATCH:
        _next_sweep = 0.0
