"""Bringing back what a delete has taken. The rows are written as they were stored, so no hook of the site's runs."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from django.db import DataError, IntegrityError, connections
from django.db.models import SET_NULL, Model, QuerySet

from handrail.conf import setting
from handrail.db.querysets import with_keys
from handrail.db.raw_rows import Row, Table
from handrail.entities.drafts.bound import BoundDraft
from handrail.entities.drafts.changes import Changes, differences, snapshot
from handrail.entities.drafts.formats import UNREADABLE, ProposedWrite, data_of
from handrail.entities.drafts.remains import Remains, TableRemains, kind_of, undo_deadline
from handrail.entities.drafts.seals import key_id
from handrail.entities.drafts.tables import records
from handrail.entities.fields.registry import adapter_of
from handrail.entities.fields.rows import key_of, reference_to, type_of
from handrail.entities.policies.access import Access, access_to
from handrail.entities.policies.admin import AdminPolicy
from handrail.entities.policies.admin_requests import tell
from handrail.entities.policies.lookups import access_for
from handrail.entities.writes.cascades import Cascade, in_words, states_of
from handrail.entities.writes.change_set import ChangeSet, Write, note
from handrail.entities.writes.effects import Effects
from handrail.entities.writes.gate import approval_gate
from handrail.entities.writes.journal import Journal, files_in
from handrail.entities.writes.proposals import propose
from handrail.entities.writes.rehearsals import Rehearsal
from handrail.tools import AccessError, Context, InputError, Problem
from handrail.tools.pipeline import logger

_ERASED = "The deleted rows have been erased from the history."
_MIGRATED = "A migration has changed {} since, so that the deleted rows no longer fit."
_LOST_LINKS = "Rows that the restored ones were linked to have been deleted since, so those links did not come back."


def may_know_of(ctx: Context, edit: Any) -> bool:
    """Return whether the user may see an edit of a row that is gone, about which no policy can be asked."""
    user = ctx.user
    if edit.user_id == user.pk or getattr(user, "is_superuser", False) or edit.approver == user.get_username():
        return True
    access = access_for(ctx, edit.type)
    return access is not None and edits_every_row(access) and access.rows().db == data_of(edit).db


def edits_every_row(access: Access) -> bool:
    """Return whether the user may change the type and is known to see its whole table."""
    return access.sees_whole_table() and bool(access.policy.allows(access.ctx, "change", None))


class Restoration:
    """The undo of one delete. Making it fails if the user may not undo that delete, or if it can no longer be whole."""

    def __init__(self, ctx: Context, edit: Any) -> None:
        self.ctx, self.edit, data = ctx, edit, data_of(edit)
        self.alias = data.db or ""
        require_restorable(ctx, edit)
        if (remains := Remains.unpack(data.remains)) is None:
            raise InputError(UNREADABLE)
        self.roots = [(_access_to_restore(ctx, label, self.alias), row_id) for label, row_id in remains.roots]
        if remains.vendor != connections[self.alias].vendor:
            raise InputError("The site has moved to another kind of database since.")
        self.tables = {
            table: _fitted(table, lost) for lost in remains.tables if (table := lost.table(self.alias)) is not None
        }
        self.missing_files, self.has_lost_links = {*remains.missing_files}, False

    @classmethod
    def proposed(cls, ctx: Context, write: ProposedWrite) -> "Restoration":
        """Return the restoration that a proposal asks for."""
        edits = records("Edit").filter(change=write.undoes, verb="delete", type=write.type, row_id=write.restores)
        if (edit := edits.last()) is None:
            raise InputError(_ERASED)
        return cls(ctx, edit)

    def conflicts(self, earlier: Sequence["Restoration"] = (), *, lock: bool = False) -> Iterator[str]:
        """Yield what stands in the way now. The rows of the ``earlier`` restorations will be back by then."""
        edit = self.edit
        if records("Edit").filter(row_digest=edit.row_digest, undoes=edit.change, verb="add").exists():
            yield "It has been brought back already, and deleted again since. Undo that later delete instead."
        for table, lost in self.tables.items():
            for name in self._missing_targets(table, lost, earlier, lock=lock):
                yield f"Conflict: {self._naming(table, [name])} points to a row that has been deleted since."
            for names in _unique_sets(table) if lost.deleted else ():
                values = {each for row in lost.deleted if None not in (each := tuple(map(row.get, names)))}
                if any(table.having(names, values)):
                    yield f"Conflict: another row has since taken {self._naming(table, names)}."
            now = table.with_keys([table.key_of(key) for key, _, _ in lost.altered], lock=lock)
            for key, old, new in lost.altered:
                row = now.get(table.key_of(key), old)
                if any(row[name] not in (old[name], new[name]) for name in old):
                    yield f"Conflict: the delete changed {self._reference(table, key)}, which has been edited since."
            if not all(n in self.missing_files or storage.exists(n) for storage, n in files_in(table, lost.deleted)):
                yield "A file of it is no longer in storage."
            elif self._has_replaced_file(table, lost.deleted):
                yield "A file of it is no longer in storage, and another row's file has taken its name."

    def _has_replaced_file(self, table: Table, rows: Sequence[Row]) -> bool:
        """Return whether a file of these rows is newer than the delete, and belongs to another row now."""
        for name, field in table.fields.items():
            files = (
                {row.get(name) for row in rows} - {None, "", *self.missing_files} if adapter_of(field).is_file else ()
            )
            with suppress(NotImplementedError):
                newer = [(file,) for file in files if field.storage.get_modified_time(file) > self.edit.at]
                if any(table.having([name], newer)):
                    return True
        return False

    def _missing_targets(
        self, table: Table, lost: TableRemains, earlier: Sequence["Restoration"], *, lock: bool
    ) -> Iterator[str]:
        """Yield the foreign keys that point to nothing. A link is dropped, and null is set, as Django would have."""
        for name, key in table.fields.items():
            if not key.is_relation or not key.db_constraint:
                continue
            target, column = table.target_of(key), key.target_field.name
            olds = [old for _, old, _ in lost.altered if old.get(name) is not None]
            # A column that a migration has added holds its default, which is not yet in the database's own form.
            wanted = {str(row[name]): (row[name],) for row in (*lost.deleted, *olds) if row.get(name) is not None}
            missing = wanted.keys() - self._returning(target, column)
            there = target.having([column], [wanted[text] for text in missing], lock=lock)
            if missing := missing - {str(row[column]) for row in there}:
                missing = missing.difference(*(each._returning(target, column) for each in earlier))
            if not missing:
                continue
            if lost.link:
                lost.deleted = [row for row in lost.deleted if str(row[name]) not in missing]
            elif key.remote_field.on_delete is SET_NULL and missing.isdisjoint(str(old[name]) for old in olds):
                lost.deleted = [row | {name: None} if str(row[name]) in missing else row for row in lost.deleted]
            else:
                yield name
            self.has_lost_links = True

    def _returning(self, table: Table, name: str) -> set[str]:
        """Return, as text, what a field holds in the rows that this brings back."""
        return {str(row[name]) for row in self.tables[table].deleted} if table in self.tables else set()

    def _reference(self, table: Table, key: Row) -> str:
        access, pk = access_to(self.ctx, table.model), table.pk_of(key)
        row = access.fetch([pk]).get(pk) if access and access.can("view") else None
        return "another row" if row is None else str(reference_to(row))

    def _naming(self, table: Table, names: Sequence[str]) -> str:
        """Name fields of a deleted row. Of a row that went along, no more is told than a delete's preview tells."""
        for access, _ in self.roots:
            if issubclass(access.model, table.model):
                shown = {*access.fields_like(None).readable, *table.key_names}
                return f"its {' and '.join(names)}" if shown.issuperset(names) else "one of its values"
        return f"a value of a {type_of(table.model)} that went with it"

    def run(self) -> list[Model]:
        """Bring the rows back and return the roots, or propose that and return none."""
        ctx = self.ctx
        ctx.work.join(self.alias)
        with approval_gate(ctx) as gate:
            if found := list(dict.fromkeys(self.conflicts(lock=True))):
                raise InputError(problems=[Problem((), message) for message in found])
            altering, journal = list(self._altering()), self._journal()
            self.write_rows()
            rows = [self._admitted(access, row_id) for access, row_id in self.roots]
            values = [_values(access, row) for (access, _), row in zip(self.roots, rows, strict=True)]
            if gate.admits(write for writes in (altering, self._adding()) for write in writes):
                Effects(journal).record_along(rows[0])
                for (access, _), row, changes in zip(self.roots, rows, values, strict=True):
                    note(ctx, row, "add", changes=changes, restored=states_of([Cascade([row])])[0], key=key_id())
                    if isinstance(policy := access.policy, AdminPolicy):
                        policy.admin.log_addition(policy.request(ctx, "add"), row, "Restored after a delete.")
        if self.has_lost_links:
            tell(ctx, [_LOST_LINKS])
        if gate.is_holding:
            propose(ctx, self._frozen(values[-1]), gate.touched)
            return []
        return rows

    def _journal(self) -> Journal:
        """Return a journal with the other rows that the site's code edited in the delete, as they are now."""
        going = {table.model: {*map(table.pk_of, lost.deleted)} for table, lost in self.tables.items()}
        journal = Journal(self.ctx, "delete", going=going)
        for table, lost in self.tables.items():
            edited = [key for key, old, _ in lost.altered if not all(journal.is_going(table, *i) for i in old.items())]
            journal.keep_edited(table, lost.deleted if lost.link else edited)
        return journal

    def write_rows(self) -> None:
        """Write the rows, with no check but the database's own."""
        state = Rehearsal.of(self.ctx)
        state.is_writing = True
        try:
            # MariaDB checks each statement, and the rows may point to each other. conflicts() has locked their targets.
            with connections[self.alias].constraint_checks_disabled(), self.ctx.work.atomic():
                for table, lost in self.tables.items():
                    if lost.deleted:
                        table.insert(lost.deleted)
                    for key, old, _ in lost.altered:
                        table.update(table.key_of(key), old)
        except (IntegrityError, DataError) as error:
            logger.warning("The database refused to restore a %s", self.edit.type, exc_info=error)
            raise InputError("Conflict: the deleted rows now clash with another row or a constraint.") from None
        finally:
            state.is_writing = False

    def _admitted(self, access: Access, row_id: str) -> Model:
        """Return a row that is back. Fail unless the user could delete it, with all that it takes."""
        key = key_of(access.model, row_id)
        row = access.fetch([key]).get(key)
        if row is None or not access.can("delete", row) or access.policy.blocks_deletion(self.ctx, row):
            raise AccessError(f"Only someone who could delete this {access.type} may bring it back.")
        return row

    def _instances(self, table: Table, rows: Sequence[Row]) -> dict[Any, Model]:
        found = with_keys(QuerySet(table.model, using=self.alias), [table.pk_of(row) for row in rows])
        return {row.pk: row for row in found}

    def _altering(self) -> Iterator[Write]:
        for table, lost in self.tables.items():
            rows = self._instances(table, [key for key, _, _ in lost.altered])
            for key, old, _ in lost.altered:
                if row := rows.get(table.pk_of(key)):
                    yield Write("change", table.model, row, old)

    def _adding(self) -> Iterator[Write]:
        for table, lost in self.tables.items():
            fields = table.model._meta.concrete_fields
            for row in self._instances(table, lost.deleted).values():
                yield Write("add", table.model, None, {field.name: getattr(row, field.name) for field in fields})

    def _frozen(self, values: Changes) -> ProposedWrite:
        access, counts = self.roots[-1][0], defaultdict[str, int](int)
        for table, lost in self.tables.items():
            counts[type_of(table.model)] += len(lost.deleted)
        extent = in_words({"type": label, "count": count, "labels": []} for label, count in counts.items() if count)
        editable = access.fields_like(None).editable
        return ProposedWrite(
            verb="add",
            type=access.type,
            ids=[],
            db=self.alias,
            changes={name: change for name, change in values.items() if name in editable},
            restores=self.edit.row_id,
            states=states_of([]),
            note=f"Brings back what was deleted: {extent}.",
        )


def require_restorable(ctx: Context, edit: Any) -> None:
    """Fail if a delete is too old to undo, or if this user may not. It reads none of the deleted rows."""
    data, deadline = data_of(edit), undo_deadline()
    # Whoever approves a restoration has been shown the row in its proposal.
    if not (may_know_of(ctx, edit) or ChangeSet.of(ctx).approver):
        raise InputError("There is no such change, or you may not see it.")
    if deadline is not None and edit.at <= deadline:
        raise InputError(f"A delete can be undone for {setting('UNDO_DAYS')} days, and those are over.")
    if not data.remains:
        raise InputError(_ERASED)
    _access_to_restore(ctx, edit.type, data.db or "")


def _access_to_restore(ctx: Context, label: str, alias: str) -> Access:
    access = access_for(ctx, label)
    if access is None or not access.can("add") or not access.offers("delete") or access.rows().db != alias:
        raise AccessError(f"Bringing back a {label} needs the rights to add and to delete one.")
    return access


def _values(access: Access, row: Model) -> Changes:
    fields = BoundDraft.apart(access, row).even_if_refused().fields
    return differences(fields, None, snapshot(fields, row))


def _fitted(table: Table, lost: TableRemains) -> TableRemains:
    """Return a table's remains for the fields that it has today. Fail if a migration has left no way to."""
    fields, migrated = table.fields, InputError(_MIGRATED.format(lost.type))
    if lost.link and len(fields) != len(lost.kinds):
        raise migrated
    # The fields of a link table are named after its models, and keep their order when those are renamed.
    names = dict(zip(lost.kinds, fields, strict=True)) if lost.link else {n: n for n in lost.kinds if n in fields}
    if any(lost.kinds[old] != kind_of(fields[new]) for old, new in names.items()):
        raise migrated
    added = [field for name, field in fields.items() if name not in names.values() and not field.has_db_default()]
    if any(field.primary_key or (field.get_default() is None and not field.null) for field in added):
        raise migrated

    def fitted(row: Row) -> Row:
        return {names[name]: value for name, value in row.items() if name in names}

    def defaults() -> Row:
        return {f.name: f.get_db_prep_save(f.get_default(), connections[table.alias]) for f in added}

    lost.deleted = [fitted(row) | defaults() for row in lost.deleted]
    lost.altered = [sides for each in lost.altered if (sides := [*map(fitted, each)])[1]]
    return lost


def _unique_sets(table: Table) -> list[Sequence[str]]:
    options = table.model._meta
    constraints = [constraint.fields for constraint in options.total_unique_constraints]
    sets = [table.key_names, *([f.name] for f in table.fields.values() if f.unique), *options.unique_together]
    return list(dict.fromkeys(tuple(options.get_field(name).name for name in names) for names in (*sets, *constraints)))
