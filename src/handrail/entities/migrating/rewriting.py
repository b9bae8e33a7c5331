"""Rewriting the names in the stored edits, proposals and drafts.

Only the columns that Handrail's first migration made are used, since its later ones may not have run yet.
"""

import json
from collections.abc import Callable
from functools import partial
from typing import Any

from django.apps import apps
from django.db.models import QuerySet

from handrail.entities.encryption import decrypted, rewritten
from handrail.entities.history.table import digest_of
from handrail.entities.migrating.renames import Renames
from handrail.entities.workspace import ENTITY_KIND
from handrail.handles.expiry import database
from handrail.handles.store import dumps

_BATCH = 200


def table(name: str) -> QuerySet[Any]:
    return QuerySet(apps.get_model("handrail", name), using=database())


def rewrite(renames: Renames) -> None:
    """Put the new names into everything that Handrail has stored."""
    _update(table("Edit"), ("type", "row_id", "data"), partial(_edit, renames))
    _update(table("Proposal"), ("targets", "data"), partial(_proposal, renames))
    _update(table("Handle").filter(kind=ENTITY_KIND), ("data",), partial(_draft, renames))


def _update(rows: QuerySet[Any], columns: tuple[str, ...], changed: Callable[..., dict[str, Any]]) -> None:
    rest = rows = rows.order_by("pk")
    while batch := list(rest.values_list("pk", *columns)[:_BATCH]):
        for key, *values in batch:
            if updates := changed(*values):
                rows.filter(pk=key).update(**updates)
        rest = rows.filter(pk__gt=batch[-1][0])


def _edit(renames: Renames, label: str, row_id: str, text: str) -> dict[str, Any]:
    data, updates = json.loads(text), {}
    if label in renames.types:
        updates["type"] = renames.type(label)
    if label in renames.tables:
        updates["row_digest"] = digest_of(renames.tables[label], row_id)
    renamed = _record(renames, label, data)
    changes = decrypted(data).get("changes", {})
    sealed = {renames.inline(label, name)[0] for name, change in changes.items() if change.get("seals")}
    _note_former_names(renames, renamed, sealed | {label} if data.get("seals") else sealed)
    return updates if renamed == data else updates | {"data": json.dumps(renamed)}


def _proposal(renames: Renames, targets: str, text: str) -> dict[str, Any]:
    data, writes = json.loads(text), []
    for write in data["writes"]:
        renamed = _record(renames, write["type"], write)
        if "siblings" in write:
            renamed["siblings"] = {renames.inline(write["type"], n)[1]: ids for n, ids in write["siblings"].items()}
        if "touches" in write:
            renamed["touches"] = [renames.type(label) for label in write["touches"]]
        # A delete's fingerprint covers every model that its cascade reaches.
        _note_former_names(renames, renamed, None)
        writes.append(renamed)
    for old, new in renames.types.items():
        targets = targets.replace(f"\n{old}:", f"\n{new}:")
    return {} if writes == data["writes"] else {"targets": targets, "data": json.dumps(data | {"writes": writes})}


def _draft(renames: Renames, text: bytes) -> dict[str, Any]:
    data = json.loads(bytes(text))
    renamed = _record(renames, data["type"], data)
    return {} if renamed == data else {"data": dumps(renamed)}


def _record(renames: Renames, label: str, data: dict[str, Any]) -> dict[str, Any]:
    """Rename the parts that edits, proposed writes and drafts have in common."""
    return rewritten(data, partial(_parts, renames, label))


def _parts(renames: Renames, label: str, data: dict[str, Any]) -> dict[str, Any]:
    renamed = data | {part: renames.changes(label, data[part]) for part in data.keys() & {"changes", "cleaned"}}
    renamed |= {part: renames.keys(label, data[part]) for part in data.keys() & {"defaults", "seals"}}
    return renamed | {"type": renames.type(label)} if "type" in data else renamed


def _note_former_names(renames: Renames, record: dict[str, Any], labels: set[str] | None) -> None:
    """A fingerprint covers names, and it cannot be taken again, since the values that it covers are not kept."""
    if names := renames.former_names(record.pop("former_names", {}), labels):
        record["former_names"] = names
