"""The history table."""

import hashlib
import json
from datetime import timedelta
from typing import Any

from django.apps import apps
from django.db.models import Model, QuerySet
from django.utils import timezone

from handrail.conf import setting
from handrail.entities.display import label_of
from handrail.entities.encryption import decrypted, encrypted
from handrail.entities.exposures import exposures, revealed
from handrail.entities.ledger import Ledger
from handrail.entities.references import id_of, type_of
from handrail.entities.secrets import secret_columns
from handrail.handles.expiry import database, sweep
from handrail.prepared import insert
from handrail.tools import Context

FORMAT = 1


def records(name: str, *, expired: bool = False) -> QuerySet[Any]:
    """The edits or proposals that are still kept, or those that are due to go."""
    rows: QuerySet[Any] = QuerySet(apps.get_model("handrail", name), using=database())
    if (days := setting("HISTORY_DAYS")) is None:
        return rows.none() if expired else rows
    return rows.filter(**{"at__lte" if expired else "at__gt": timezone.now() - timedelta(days=days)})


def digest(row: Model) -> str:
    """A proxy's edits are its table's."""
    return digest_of(type_of(row._meta.concrete_model or row), id_of(row, row.pk))


def digest_of(label: str, row_id: str) -> str:
    return hashlib.sha256(f"{label}:{row_id}".encode()).hexdigest()[:32]


def data_of(edit: Any) -> dict[str, Any]:
    """Return what an edit has recorded, decrypted, with the ``"label"`` that its row had."""
    data = decrypted(json.loads(edit.data))
    if "label" not in data:
        # An edit of release 0.1 has its label only in the column, and made it with the row's secrets in reach.
        model = exposures[edit.type].model if edit.type in exposures else None
        is_unsafe = model is not None and secret_columns(model, revealed(model))
        data["label"] = f"{edit.type}:{edit.row_id}" if is_unsafe or not edit.label else edit.label
    return data


def note(ctx: Context, row: Model, verb: str, *, label: str = "", irreversible: str = "", **data: Any) -> None:
    """Add an edit of ``row`` to this call's change."""
    ledger = Ledger.of(ctx)
    label = label or label_of(ctx, row)
    stored = encrypted(type(row), {"format": FORMAT, "db": row._state.db, "label": label, **data})
    edit = dict(
        **ledger.attribution,
        change=ledger.id,
        approver=ledger.approver,
        type=type_of(row),
        row_id=id_of(row, row.pk),
        row_digest=digest(row),
        verb=verb,
        label=stored.get("label", ""),
        irreversible=irreversible[:255],
        data=json.dumps(stored),
    )
    insert(apps.get_model("handrail", "Edit"), database(), [edit])
    ledger.written += 1
    ctx.work.on_rollback(lambda: setattr(ledger, "written", ledger.written - 1))
    sweep()
