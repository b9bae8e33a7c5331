"""This module stores short-lived values in the database, where every worker can read them."""

import hashlib
from collections.abc import Callable
from datetime import timedelta
from typing import Any

from django.db import connections, router, transaction
from django.db.models import F, QuerySet
from django.utils import timezone
from pydantic_core import from_json, to_json

from handrail.models import Note

SESSION_SECONDS = 7 * 24 * 3600
_SWEEP = 200


class Slot:
    """A slot holds one value, under a name made of any JSON values."""

    def __init__(self, *name: Any) -> None:
        self.key = hashlib.sha256(to_json(name)).hexdigest()

    def _row(self) -> QuerySet[Note]:
        return _table().filter(key=self.key)

    @property
    def database(self) -> str:
        return _table().db

    def read(self, using: str | None = None) -> Any:
        """Return the value, or ``None``. ``using`` reads it from a replica."""
        rows = self._row().using(using or self.database).filter(expires_at__gt=timezone.now())
        data = rows.values_list("data", flat=True).first()
        return None if data is None else from_json(bytes(data))

    def write(self, value: Any, seconds: float) -> None:
        self.open(seconds)
        self._row().update(data=to_json(value), expires_at=timezone.now() + timedelta(seconds=seconds))

    def open(self, seconds: float) -> None:
        """Make the slot, empty, unless it is there."""
        _sweep()
        until = timezone.now() + timedelta(seconds=seconds)
        _table().bulk_create([Note(key=self.key, expires_at=until)], ignore_conflicts=True)

    def change(self, change: Callable[[Any], Any], seconds: float) -> None:
        """Replace the value with a function of it, and lose nobody else's change."""
        self.open(seconds)
        with transaction.atomic(_table().db):
            # Writing first takes the lock, on SQLite too.
            self._row().update(count=F("count") + 1)
            self.write(change(self.read()), seconds)

    def fill(self, value: Any) -> None:
        """Put a value in the slot, only if it is open and still empty."""
        # Reading first spares a message that nobody awaits the wait for SQLite's one write lock.
        if (empty := self._row().filter(data=None)).exists():
            empty.update(data=to_json(value))

    def claim(self, seconds: float) -> bool:
        """Make the slot, and return true for exactly one of all who ask while it lasts.

        Inside a transaction it locks no other slot, and others who ask wait for the commit.
        """
        if not connections[self.database].in_atomic_block:
            _sweep()
        until = timezone.now() + timedelta(seconds=seconds)
        note, is_new = _table().get_or_create(key=self.key, defaults={"expires_at": until})
        is_over = note.expires_at <= timezone.now()
        return is_new or (is_over and bool(expired().filter(key=self.key).update(data=None, expires_at=until)))

    def add(self, amount: int, seconds: float) -> int:
        """Add to the slot's count, and return the total."""
        if not self._row().update(count=F("count") + amount):
            self.open(seconds)
            self._row().update(count=F("count") + amount)
        return self._row().values_list("count", flat=True).first() or 0

    def close(self) -> None:
        self._row().delete()


def expired() -> QuerySet[Note]:
    return _table().filter(expires_at__lte=timezone.now())


def _sweep() -> None:
    """Delete some expired slots. Those who make slots do this, so the table needs no upkeep."""
    if keys := list(expired().values_list("key", flat=True)[:_SWEEP]):
        expired().filter(key__in=keys).delete()


def _table() -> QuerySet[Note]:
    return Note.objects.using(router.db_for_write(Note))
