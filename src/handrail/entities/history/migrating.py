"""Rewriting stored edits, proposals and drafts when a migration renames or removes what they name."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from itertools import pairwise
from typing import Any

from django.apps import AppConfig, apps
from django.db import connections, migrations
from django.db.migrations.operations.base import Operation
from django.db.migrations.state import ProjectState
from django.db.models import QuerySet

from handrail.entities.drafts.formats import EditData, ProposedWrite, StoredDraft, UnknownFormat, rewritten
from handrail.entities.drafts.session import ENTITY_KIND
from handrail.entities.drafts.tables import digest_of
from handrail.entities.history.renames import Renames
from handrail.handles.expiry import database

_RENAMING = (migrations.RenameField, migrations.RenameModel)
_REMOVING = (migrations.RemoveField, migrations.DeleteModel)
_ADDING = (migrations.AddField, migrations.CreateModel)
_BATCH = 200


class FollowRenames(Operation):
    """An operation that rewrites Handrail's records for the operations that follow it."""

    reduces_to_sql = False
    atomic = True

    def __init__(self, operations: Sequence[Operation]) -> None:
        self.operations = operations

    def state_forwards(self, app_label: str, state: ProjectState) -> None:
        pass

    def database_forwards(self, app_label: str, schema_editor: Any, from_state: ProjectState, to_state: Any) -> None:
        self._follow(app_label, from_state, backwards=False)

    def database_backwards(self, app_label: str, schema_editor: Any, from_state: ProjectState, to_state: Any) -> None:
        self._follow(app_label, from_state, backwards=True)

    def _follow(self, app_label: str, state: ProjectState, *, backwards: bool) -> None:
        # The same run may have unapplied Handrail's own migrations.
        if not _has_records():
            return
        states = [state]
        for operation in self.operations:
            states.append(states[-1].clone())
            operation.state_forwards(app_label, states[-1])
        for each in states:
            each.clear_delayed_apps_cache()
        steps = list(zip(self.operations, pairwise(each.apps for each in states), strict=True))
        for operation, pair in reversed(steps) if backwards else steps:
            before, after = reversed(pair) if backwards else pair
            if renames := Renames.of(operation, app_label, before, after, backwards=backwards):
                _rewrite(renames)


def add_to_plan(sender: AppConfig, *, using: str, plan: Sequence[tuple[Any, bool]] | None = None, **_: Any) -> None:
    """Receive ``pre_migrate``. Each database runs every migration, so only the run on Handrail's own is followed."""
    if sender.label != "handrail" or not plan or using != database() or not _has_records():
        return
    for migration, backwards in plan:
        operations = []
        for operation in migration.operations:
            parts = _state_operations(operation)
            if any(_changes_names(part, backwards=backwards) for part in parts):
                operations.append(FollowRenames(parts))
            operations.append(operation)
        migration.operations = operations


def _state_operations(operation: Operation) -> Sequence[Operation]:
    if isinstance(operation, migrations.SeparateDatabaseAndState | migrations.RunSQL):
        return operation.state_operations
    return [operation]


def _changes_names(operation: Operation, *, backwards: bool) -> bool:
    if isinstance(operation, migrations.AlterField):
        return bool(operation.field.is_relation)  # Its related name is the name of an inline.
    return isinstance(operation, (*_RENAMING, *(_ADDING if backwards else _REMOVING)))


def _has_records() -> bool:
    tables = [_table(name) for name in ("Edit", "Proposal", "Handle")]
    existing = connections[database()].introspection.table_names()
    return all(rows.model._meta.db_table in existing for rows in tables) and any(rows.exists() for rows in tables)


def _table(name: str) -> QuerySet[Any]:
    return QuerySet(apps.get_model("handrail", name), using=database())


def _rewrite(renames: Renames) -> None:
    """Put the new names into everything that Handrail has stored."""
    _update(_table("Edit"), ("type", "row_id", "data"), partial(_edit, renames))
    _update(_table("Proposal"), ("targets", "data"), partial(_proposal, renames))
    _update(_table("Handle").filter(kind=ENTITY_KIND), ("data",), partial(_draft, renames))


def _update(rows: QuerySet[Any], columns: tuple[str, ...], changed: Callable[..., dict[str, Any]]) -> None:
    rest = rows = rows.order_by("pk")
    while batch := list(rest.values_list("pk", *columns)[:_BATCH]):
        for key, *values in batch:
            # A record of a later release must not keep the site from migrating.
            with suppress(UnknownFormat):
                if updates := changed(*values):
                    rows.filter(pk=key).update(**updates)
        rest = rows.filter(pk__gt=batch[-1][0])


def _edit(renames: Renames, label: str, row_id: str, text: str) -> dict[str, Any]:
    updates = {"data": data} if (data := rewritten(EditData, text, partial(renames.edit, label))) else {}
    if label in renames.types:
        updates["type"] = renames.type(label)
    if label in renames.tables:
        updates["row_digest"] = digest_of(renames.tables[label], row_id)
    return updates


def _proposal(renames: Renames, targets: str, text: str) -> dict[str, Any]:
    for old, new in renames.types.items():
        targets = targets.replace(f"\n{old}:", f"\n{new}:")
    return {"targets": targets, "data": data} if (data := rewritten(ProposedWrite, text, renames.write)) else {}


def _draft(renames: Renames, text: bytes) -> dict[str, Any]:
    return {"data": data} if (data := rewritten(StoredDraft, bytes(text), renames.draft)) else {}
