"""The effects of an action or a hook are what it has done to exposed rows. They are recorded with its change."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from typing import Any

from django.db.models import CASCADE, DO_NOTHING, PROTECT, RESTRICT, Model, QuerySet

from handrail.db.querysets import with_keys
from handrail.db.raw_rows import Row, Table
from handrail.db.statements import Statement, table_name, tables_of
from handrail.entities.drafts.bound import BoundDraft
from handrail.entities.drafts.changes import (
    Changes,
    InlineChange,
    MembersChange,
    SecretChange,
    ValueChange,
    differences,
    snapshot,
)
from handrail.entities.drafts.labels import label_of
from handrail.entities.drafts.remains import TableRemains
from handrail.entities.drafts.seals import is_kept_by_site, is_stamp, key_id, seals
from handrail.entities.fields.registry import adapter_of, model_fields
from handrail.entities.fields.rows import id_of, member_ids, reference_to
from handrail.entities.policies.access import access_to
from handrail.entities.policies.field_access import FieldAccess
from handrail.entities.writes.change_set import note
from handrail.entities.writes.journal import Journal, exposed_as, exposed_models, link_of

_UNEXPOSED = "The action also wrote rows that are not open to the tools, and those are not recorded."
_ADDED_IN_BULK = "The site's code added rows without save(), and those are not recorded."


class OwnStatements:
    """Tells the statements of a plain save from those of its hooks. ``deleted`` has the models that lose rows."""

    def __init__(self, bound: BoundDraft, row: Model, deleted: Collection[Any]) -> None:
        self.bound, self.row, self.deleted = bound, row, deleted

    def __call__(self, statement: Statement) -> bool:
        return self._writes_own_row(statement) or statement.table in self._other_tables

    @cached_property
    def _other_tables(self) -> set[str]:
        """The tables of the drafted inlines and links, which the save's own entry covers."""
        bound, changes = self.bound, self.bound.draft.changes
        models: list[Any] = [bound.inlines[name].model for name in InlineChange.among(changes)]
        models += [*self.deleted, *(key.related_model for model in self.deleted for key in _keys_to(model))]
        for name, field in bound.fields.columns.items():
            models += adapter_of(field).tables
            if bound.draft.stored is None or name in changes:
                models += filter(None, [getattr(field.remote_field or field, "through", None)])
        return {table for model in models for table in tables_of(model, links=True)}

    def _writes_own_row(self, statement: Statement) -> bool:
        row = self.row
        if statement.verb == "DELETE" or statement.table not in tables_of(type(row), links=False):
            return False
        if statement.verb == "INSERT":
            return row._state.adding
        # The UPDATE of a save() ends with the key. Some databases take a UUID without its hyphens.
        options = next(
            m._meta
            for m in (type(row), *row._meta.get_parent_list())
            if table_name(m._meta.db_table) == statement.table
        )
        keys, conditions = options.pk_fields, (statement.rest or "").rpartition(" WHERE ")[2].strip("()").split(" AND ")
        if [table_name(each.removesuffix(" = %s")) for each in conditions] != [str(key.column).lower() for key in keys]:
            return False
        given = zip(statement.params[-len(keys) :], (getattr(row, key.attname) for key in keys), strict=True)
        return all(str(sent) in (str(own), getattr(own, "hex", None)) for sent, own in given)


def _keys_to(model: Any) -> list[Any]:
    return [each for each in model._meta.get_fields(include_hidden=True) if each.auto_created and not each.concrete]


class Effects:
    """Turns a journal into history entries: for the added rows, then the changed ones, then the deleted ones."""

    def __init__(self, journal: Journal) -> None:
        self.journal, self.ctx, self.is_hook = journal, journal.ctx, journal.of != "action"
        self.losses = journal.compare()
        self.irreversible = journal.gap
        self.roots = list(self._roots())
        """The deleted rows that went with no other, and their labels."""
        self._resets: set[tuple[type[Model], Any, str]] = set()
        self.remains = self._remains()
        if journal.inserts:
            is_exposed = any(exposed_models(table.model) or link_of(table.model) for table in journal.inserts)
            self.irreversible = self.irreversible or (_ADDED_IN_BULK if is_exposed else _UNEXPOSED)

    def record_hooks(self, saved: Model) -> None:
        """Record what a save's hooks did, apart from the columns of the ``saved`` row. Its own entry comes next."""
        for row, verb, data in self._entries(saved):
            note(self.ctx, row, verb, by_site=True, **data)

    def record_along(self, own: Model) -> None:
        """Record what went along with the delete of the ``own`` row, or its return. Its own entry comes next."""
        for row, verb, data in self._entries(own):
            note(self.ctx, row, verb, by_site=True, goes_along=True, **data)

    def record_action(self, chosen: dict[Model, str], description: str) -> None:
        """Record an action on the ``chosen`` rows, which come with their earlier labels."""
        entries = list(self._entries(None))
        if not entries:
            self.irreversible = self.irreversible or "The action changed no row, and nothing else can be undone."
        changed = {row for row, _, _ in entries}
        for row, verb, data in [*((row, "change", {}) for row in chosen if row not in changed), *entries]:
            if row in chosen:
                data.update(label=chosen[row], action=description, is_unseen=False)
            shown = "action" if verb == "change" and row in chosen else verb
            note(self.ctx, row, shown, irreversible=self.irreversible, **data)

    def _entries(self, saved: Model | None) -> Iterator[tuple[Model, str, dict[str, Any]]]:
        added = [row for row in self.journal.added if row != saved]
        for _, row, fields in self._read_again(added):
            changes = differences(fields, None, snapshot(fields, row)) if fields else {}
            data = {"changes": changes, "seals": seals(row, but=changes), "key": key_id()}
            yield row, "add", data | self._naming(row, fields)
        new = {*self.journal.added}
        for before, row, fields in self._read_again([row for row in self.journal.before.values() if row not in new]):
            is_saved = saved is not None and row._state.db == saved._state.db and _is_same_row(row, saved)
            if changes := ({} if is_saved else self._columns(before, row, fields)) | self._members(row, fields):
                yield row, "change", {"changes": changes} | self._naming(row, fields)
        # The last entry is the first to be undone, and brings all of them back.
        for position, (row, label) in enumerate(self.roots, 1):
            is_last = position == len(self.roots)
            yield row, "delete", {"label": label, "remains": self.remains if is_last else "", "goes_along": not is_last}

    def _naming(self, row: Model, fields: FieldAccess | None) -> dict[str, Any]:
        return {"label": label_of(self.ctx, row)} if fields else {"label": reference_to(row), "is_unseen": True}

    def _read_again(self, rows: Sequence[Model]) -> Iterator[tuple[Model, Model, FieldAccess | None]]:
        """Yield each row that is still there, as it was and as it is, with its fields if the user may see it."""
        groups: dict[tuple[type[Model], str], dict[Any, Model]] = defaultdict(dict)
        for row in rows:
            groups[type(row), row._state.db or ""][row.pk] = row
        for (model, alias), group in groups.items():
            access = access_to(self.ctx, model)
            assert access is not None
            visible = access.fetch(group) if access.can("view") and access.rows().db == alias else {}
            for row in with_keys(QuerySet(model, using=alias), group):
                yield group[row.pk], row, access.fields_like(visible[row.pk]) if row.pk in visible else None

    def _columns(self, before: Model, row: Model, fields: FieldAccess | None) -> Changes:
        changes: Changes = {}
        for name, field in model_fields(type(row)).items():
            if field.many_to_many or not field.concrete or (is_kept_by_site if self.is_hook else is_stamp)(field):
                continue
            old, new = (adapter_of(field).read(each) for each in (before, row))
            if adapter_of(field).same(old, new) or (field.model, row.pk, name) in self._resets:
                continue
            # What no form sets, such as a total, a hook will set again.
            is_derived = self.is_hook and (not field.editable or (fields is not None and name in fields.readonly))
            if fields and name in fields.readable:
                changes[name] = ValueChange(new, old=old, derived=is_derived or None)
            elif not is_derived:
                changes[name] = SecretChange()
        return changes

    def _members(self, row: Model, fields: FieldAccess | None) -> Changes:
        changes: Changes = {}
        for name, before in self.journal.members.get((row._state.db or "", row), {}).items():
            field = model_fields(type(row))[name]
            table = Table(field.related_model._meta.concrete_model, row._state.db or "")
            deleted = {id_of(table.model, table.pk_of(each)) for each in self._deleted(table)}
            old, new = {*before} - deleted, {*member_ids(field, row)}
            if old != new:
                is_shown = fields and name in fields.readable
                changes[name] = MembersChange(sorted(new - old), sorted(old - new)) if is_shown else SecretChange()
        return changes

    def _deleted(self, table: Table) -> list[Row]:
        return self.losses[table].deleted if table in self.losses else []

    def _keys_to_deleted(self, table: Table) -> dict[str, set[Any]]:
        """Return, for each foreign key of a table, the values that point to a deleted row."""
        return {
            name: {row[key.target_field.name] for row in self._deleted(table.target_of(key))} - {None}
            for name, key in table.fields.items()
            if key.is_relation
        }

    def _roots(self) -> Iterator[tuple[Model, str]]:
        for table, lost in self.losses.items():
            gone = self._keys_to_deleted(table)
            owners = [name for name in gone if exposed_as(table.target_of(table.fields[name]).model)]
            for row in lost.deleted if exposed_as(table.model) else ():
                if any(row[name] in gone[name] for name in owners):
                    continue
                if seen := self.journal.labels.get((table, table.pk_of(row))):
                    yield seen
                else:
                    self.irreversible = self.irreversible or "The site's code deleted rows that cannot be brought back."

    def _remains(self) -> str:
        """Return the deleted rows and the reset relations to them, packed. Note what else has no entry of its own."""
        kept: dict[Table, TableRemains] = {}
        for table, lost in self.losses.items():
            kept[table] = own = TableRemains.of(table)
            gone, is_exposed = self._keys_to_deleted(table), bool(exposed_models(table.model))
            is_link = link_of(table.model) is not None
            own.deleted = [r for r in lost.deleted if not is_link or any(r[name] in gone[name] for name in gone)]
            for key, old, new in lost.altered:
                names = [name for name in old if old[name] in gone.get(name, ())]
                names = [name for name in names if not is_exposed or _is_reset_on_delete(table.fields[name])]
                own.altered += [[key, *({name: side[name] for name in names} for side in (old, new))]] if names else []
                self._resets |= {(table.model, table.pk_of(key), name) for name in names}
                if not (self.is_hook or is_exposed or len(names) == len(old)):
                    self.irreversible = self.irreversible or _UNEXPOSED
        kept = {table: own for table, own in kept.items() if own.deleted or own.altered}
        if not self.roots:
            self.irreversible = self.irreversible or (_UNEXPOSED if kept and not self.is_hook else "")
            return ""
        remains, why_not = self.journal.remains([row for row, _ in self.roots], kept, by_site=True)
        self.irreversible = self.irreversible or why_not
        return "" if self.irreversible else remains


def _is_same_row(row: Model, other: Model) -> bool:
    """Return whether two instances are of one row, which a parent model and its child share."""
    return row.pk == other.pk and not tables_of(type(row), links=False).isdisjoint(tables_of(type(other), links=False))


def _is_reset_on_delete(key: Any) -> bool:
    return key.remote_field.on_delete not in (CASCADE, DO_NOTHING, PROTECT, RESTRICT)
