"""Deleting many rows of one type with a few statements, where no other row and no code of the site's has a part in it.

The result is that of ``delete`` for each row. At any doubt nothing is deleted, and the row goes to ``delete``.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from django.db import connections
from django.db.models import Model, QuerySet, signals

from handrail.db.querysets import is_one_plain_table, may_exclude_rows
from handrail.db.raw_rows import Row, Table
from handrail.db.statements import counting_writes, table_name
from handrail.entities.drafts.labels import labels_of
from handrail.entities.drafts.remains import TableRemains
from handrail.entities.fields.rows import reference_to, type_of
from handrail.entities.forms.columns import NeedsView
from handrail.entities.policies.access import Access
from handrail.entities.policies.admin_requests import AdminRequest
from handrail.entities.policies.admin_views import runs_site_code
from handrail.entities.policies.overrides import has_receivers, replaces_methods
from handrail.entities.policies.site_code import save_runs_site_code
from handrail.entities.writes.bulk_runs import (
    CHARACTERS_AT_ONCE,
    require_independent_rows,
    require_routed_to,
    writing_in_bulk,
)
from handrail.entities.writes.change_set import ChangeSet, edit_of, store_edits
from handrail.entities.writes.deletions import deletes_in_own_way
from handrail.entities.writes.gate import may_hold
from handrail.entities.writes.journal import Journal, files_in, rewritten
from handrail.entities.writes.rehearsals import Rehearsal


def may_delete_in_bulk(access: Access, row: Model) -> bool:
    """Return whether the user may delete rows like this one, and nothing about their type needs the admin's view."""

    def find_out() -> bool:
        options: Any = access.model._meta
        has_generic_relation = any(field.one_to_many for field in options.private_fields)
        is_plain = is_one_plain_table(access.model) and not has_generic_relation
        return is_plain and not _delete_runs_site_code(access, row) and access.can("delete", row)

    return access.ctx.work.once((may_delete_in_bulk, access), find_out)


def _delete_runs_site_code(access: Access, row: Model) -> bool:
    model, policy = access.model, access.policy
    return (
        save_runs_site_code(access, row)  # This covers the admin's permission methods and its log too.
        or deletes_in_own_way(policy)
        or runs_site_code(access.ctx, policy.admin, "delete", row)  # type: ignore[attr-defined]
        or replaces_methods(model, Model, {*dir(Model)} - {"delete"})
        or type(model._default_manager.all()).delete is not QuerySet.delete
        or has_receivers(model, signals.pre_delete, signals.post_delete)
    )


class BulkDelete:
    """One run of rows that are locked and freshly read. Making or using one may raise ``NeedsView``.

    Once it is made, it is known that no row leads to any of them, not even a link of a many-to-many field.
    """

    def __init__(self, access: Access, rows: Sequence[Model]) -> None:
        self.access, self.ctx, self.rows = access, access.ctx, rows
        self.keys, self.alias = [row.pk for row in rows], rows[0]._state.db or ""
        if not may_delete_in_bulk(access, rows[0]):
            raise NeedsView
        from django.contrib.admin.models import LogEntry  # A site without the admin cannot import it.

        if may_hold(self.ctx, access.model, LogEntry):
            raise NeedsView
        require_routed_to(self.alias, access.model, rows)
        require_independent_rows(self.ctx, access.model, self.alias)
        if self._has_dependent_rows() or not self._opens_each_page():
            raise NeedsView

    def _has_dependent_rows(self) -> bool:
        relation: Any
        for relation in self.access.model._meta.get_fields(include_hidden=True):
            if relation.auto_created and not relation.concrete and not relation.many_to_many:
                others = QuerySet[Any](relation.related_model, using=self.alias)
                if others.filter(**{f"{relation.field.name}__in": self.rows}).exists():
                    return True
        return False

    def _opens_each_page(self) -> bool:
        """Return whether the admin's ``get_queryset`` gives each row to its delete page, as that is shown and sent."""
        model_admin = self.access.policy.admin  # type: ignore[attr-defined]
        for request in AdminRequest(self.ctx, model_admin, "delete", self.rows[0]).both_ways:
            rows = model_admin.get_queryset(request).using(self.alias)
            if request.has_told_its_page:
                return False
            if may_exclude_rows(rows.query) and rows.filter(pk__in=self.keys).count() != len(self.keys):
                return False
        return True

    def delete(self) -> None:
        """Delete the rows, and give each its entry in the history and in the admin's log."""
        ctx, state, model = self.ctx, Rehearsal.of(self.ctx), self.access.model
        table = Table(model._meta.concrete_model, self.alias)
        with writing_in_bulk(ctx, self.alias):
            if not ctx.work.dry_run:
                self._record(table)
            elif state.precedes_real_run:
                state.written.update(str(reference_to(row)) for row in self.rows)
            with counting_writes() as written:
                QuerySet[Any](model, using=self.alias).filter(pk__in=self.keys).delete()
            # The locks do not keep a new row from coming to depend on one of these.
            if dict(+written) != {("DELETE", table_name(model._meta.db_table)): len(self.keys)}:
                raise NeedsView
        if not ctx.work.dry_run:
            deleted, counts = ChangeSet.of(ctx).deleted, {type_of(table.model): len(self.keys)}
            deleted.update(counts)
            ctx.work.on_rollback(lambda: deleted.subtract(counts))
            rewritten(ctx).add((table,))

    def _record(self, table: Table) -> None:
        from django.contrib.admin.models import DELETION, LogEntry

        ctx, edits = self.ctx, []
        journal, nothing, stored = Journal(ctx, "delete"), TableRemains.of(table), self._as_stored(table)
        for row, label in zip(self.rows, labels_of(ctx, self.rows), strict=True):
            losses = {table: replace(nothing, deleted=[stored[row.pk]])}
            remains, why_not = journal.remains([row], losses, by_site=False)
            edits.append(edit_of(ctx, row, "delete", label, irreversible=why_not, remains=remains))
        store_edits(ctx, edits, undo_alike=True)
        LogEntry.objects.log_actions(ctx.user.pk, self.rows, DELETION)

    def _as_stored(self, table: Table) -> dict[Any, Row]:
        """Return the rows as the database holds them, by key. A file would have to be looked for in its storage."""
        key, connection = table.model._meta.pk, connections[self.alias]
        rows = list(table.having([key.name], [(key.get_db_prep_value(each, connection),) for each in self.keys]))
        size = sum(len(value) for row in rows for value in row.values() if isinstance(value, str | bytes))
        stored = {table.pk_of(row): row for row in rows}
        if stored.keys() != {*self.keys} or size > CHARACTERS_AT_ONCE or any(files_in(table, rows)):
            raise NeedsView
        return stored
