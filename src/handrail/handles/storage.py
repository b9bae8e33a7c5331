"""This module reads and writes the handle table."""

import re
import uuid
from collections.abc import Collection, Mapping
from datetime import timedelta
from typing import Any, NamedTuple, TypeGuard

from django.db.models import QuerySet, Sum
from django.utils import timezone

from handrail.conf import setting
from handrail.db.mysql import check_fit
from handrail.exceptions import AccessError, InputError
from handrail.handles.expiry import database, sweep, table

PREFIX = "handle:"
UNCOUNTED_BYTES = 1024
_HANDLE = re.compile(PREFIX + r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


def is_handle(value: object) -> TypeGuard[str]:
    """Return whether ``value`` has the form of a handle. It may still be unknown or expired."""
    return isinstance(value, str) and _HANDLE.fullmatch(value) is not None


def new_handle() -> str:
    return f"{PREFIX}{uuid.uuid4()}"


def unknown_handle() -> str:
    """Return the one message for a handle that never was, has expired, or is someone else's."""
    return (
        f"This handle does not exist or has expired; handles last {setting('HANDLE_DAYS')} days from their last "
        "change. Get a new one from the tool that gave it."
    )


class Entry(NamedTuple):
    """An entry is what one handle holds."""

    kind: str
    data: bytes


class HandleStorage:
    """This reads and writes one user's handles as bytes, within that user's quota."""

    def __init__(self, user: Any) -> None:
        self.user = user

    def _rows(self, handles: Collection[str]) -> QuerySet[Any]:
        keys = [handle.removeprefix(PREFIX) for handle in handles]
        return table().filter(pk__in=keys, user_id=self.user.pk, expires_at__gt=timezone.now())

    def read(self, handles: Collection[str], *, lock: bool = False) -> dict[str, Entry]:
        """Return the live entries among ``handles``, in one query. ``lock`` holds them until the transaction ends."""
        handles = [handle for handle in handles if is_handle(handle)]
        if not handles or self.user.pk is None:
            return {}
        rows = self._rows(handles).values_list("pk", "kind", "data")
        if lock:
            rows = rows.order_by("pk").select_for_update()
        return {f"{PREFIX}{key}": Entry(kind, bytes(data)) for key, kind, data in rows}

    def has(self, handle: object) -> bool:
        return is_handle(handle) and self._rows([handle]).exists()

    def add(self, entries: Mapping[str, Entry], lifetime: timedelta | None = None) -> None:
        """Store new entries, which last for ``lifetime`` or else for ``HANDLE_DAYS``."""
        if not entries:
            return
        if self.user.pk is None:
            raise AccessError("Handles belong to a user, so this needs a signed-in one.")
        self._check_quota(entries)
        rows = table()
        expiry = {"expires_at": timezone.now() + lifetime} if lifetime else {}
        rows.bulk_create(
            rows.model(h.removeprefix(PREFIX), self.user.pk, **_columns(e) | expiry) for h, e in entries.items()
        )
        sweep()

    def replace(self, entries: Mapping[str, Entry], *, kinds: Collection[str]) -> int:
        """Overwrite those of the handles that are live and of one of these kinds, and count them."""
        self._check_quota(entries)
        return sum(self._rows([h]).filter(kind__in=kinds).update(**_columns(entry)) for h, entry in entries.items())

    def renew(self, handles: Collection[str]) -> None:
        if handles:
            self._rows(handles).update(expires_at=_expiry())

    def remove(self, handles: Collection[str], *, kinds: Collection[str]) -> None:
        if handles := [handle for handle in handles if is_handle(handle)]:
            self._rows(handles).filter(kind__in=kinds).delete()

    def _check_quota(self, entries: Mapping[str, Entry]) -> None:
        for entry in entries.values():
            check_fit(database(), entry)
        wanted = sum(_weight(entry) for entry in entries.values())
        if not wanted:
            return
        heavy = table().filter(user_id=self.user.pk, weight__gt=0, expires_at__gt=timezone.now())
        used = heavy.exclude(pk__in=[handle.removeprefix(PREFIX) for handle in entries]).aggregate(n=Sum("weight"))["n"]
        if (used or 0) + wanted > (limit := setting("MAX_STORED_BYTES")):
            raise InputError(
                f"A user may keep {limit} bytes under handles (MAX_STORED_BYTES). You keep {used or 0}, and this needs "
                f"{wanted}. Send less, save or discard drafts, or wait for older handles to expire."
            )


def _weight(entry: Entry) -> int:
    return len(entry.data) if len(entry.data) > UNCOUNTED_BYTES else 0


def _expiry() -> Any:
    return timezone.now() + timedelta(days=setting("HANDLE_DAYS"))


def _columns(entry: Entry) -> dict[str, Any]:
    return {"kind": entry.kind, "data": entry.data, "weight": _weight(entry), "expires_at": _expiry()}
