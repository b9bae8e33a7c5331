"""This module queries history and proposals."""

import hashlib
from datetime import timedelta
from itertools import chain, count, takewhile
from typing import Any

from django.apps import apps
from django.db.models import Model, QuerySet
from django.utils import timezone

from handrail.conf import setting
from handrail.entities.drafts.formats import data_of
from handrail.entities.fields.rows import id_of, type_of
from handrail.handles.expiry import database


def table(name: str) -> QuerySet[Any]:
    """Return every edit or proposal, expired or not."""
    return QuerySet(apps.get_model("handrail", name), using=database())


def records(name: str, *, expired: bool = False) -> QuerySet[Any]:
    """Return the edits or proposals that are still kept, or the expired ones."""
    rows = table(name)
    if (days := setting("HISTORY_DAYS")) is None:
        return rows.none() if expired else rows
    return rows.filter(**{"at__lte" if expired else "at__gt": timezone.now() - timedelta(days=days)})


def digest(row: Model) -> str:
    """Return a row's key in history. A proxy shares its model's."""
    return digest_of(type_of(row._meta.concrete_model or row), id_of(row, row.pk))


def digest_of(label: str, row_id: str) -> str:
    return hashlib.sha256(f"{label}:{row_id}".encode()).hexdigest()[:32]


def edits_of_row(row: Model) -> Any:
    """Yield a row's edits, newest first."""
    edits = records("Edit").filter(row_digest=digest(row)).order_by("-pk")
    pages = (list(edits[start : start + 100]) for start in count(step=100))
    undone = None
    for edit in chain.from_iterable(takewhile(bool, pages)):
        if (data := data_of(edit)).db != row._state.db:
            continue
        # Whatever came before a creation or a deletion happened to another row, which once had this key.
        if undone is not None:
            if edit.change != undone or edit.verb != "delete":
                continue
        elif edit.verb == "delete" and not data.kept:
            return
        yield edit
        undone = edit.undoes if data.restored else None
        if edit.verb == "add" and not data.restored:
            return


def waiting() -> QuerySet[Any]:
    """Return the proposals that can still be decided."""
    return records("Proposal").filter(status="waiting", at__gt=timezone.now() - timedelta(days=setting("HANDLE_DAYS")))
