"""Saving one or many rows of one type with a few statements, where no code of the site's would run for any of them.

The result is that of the admin's view for each row. At any doubt nothing is written, and the row goes to that view.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from types import SimpleNamespace
from typing import Any

from django.contrib.admin.utils import construct_change_message
from django.core.exceptions import ValidationError
from django.db import connections
from django.db.models import Model, QuerySet

from handrail.db.querysets import is_one_plain_table, may_exclude_rows, with_keys
from handrail.db.updates import insert_each, update_each
from handrail.entities.drafts.bound import BoundDraft
from handrail.entities.drafts.changes import UNSET, Changes, ValueChange
from handrail.entities.drafts.conflicts import conflicts_in
from handrail.entities.drafts.labels import labels_of
from handrail.entities.drafts.seals import key_id, seals
from handrail.entities.fields.columns import read_column
from handrail.entities.fields.registry import adapter_of
from handrail.entities.fields.rows import known_to_lack_members, reference_to
from handrail.entities.forms.columns import ColumnChecks, NeedsView, RowChange
from handrail.entities.forms.shared_forms import SharedForm
from handrail.entities.policies.access import Access
from handrail.entities.policies.site_code import answers_by_row, checks_run_site_code, has_hooks, save_runs_site_code
from handrail.entities.writes.bulk_runs import (
    CHARACTERS_AT_ONCE,
    require_independent_rows,
    require_routed_to,
    writing_in_bulk,
)
from handrail.entities.writes.change_set import ChangeSet, edit_of, store_edits
from handrail.entities.writes.gate import holds_all, may_hold
from handrail.entities.writes.proposals import propose_saves
from handrail.entities.writes.rehearsals import Rehearsal
from handrail.tools import CallError


def may_save_in_bulk(access: Access, row: Model | None) -> bool:
    """Return whether it is worth offering rows like this stored one, or new rows, to a ``BulkSave``."""
    with suppress(NeedsView):
        return bool(BulkSave(access, row))
    return False


def save_without_view(bound: BoundDraft) -> Model | None:
    """Save a stored row's draft as a run of one, and return the row. Return ``None`` if that takes the admin's view."""
    draft = bound.draft
    if not bound.ctx.work.dry_run:
        with suppress(NeedsView, ValidationError):
            row = RowChange(draft.stored, draft.changes, given=bound.given)
            return BulkSave(bound.access, draft.stored, bound).save([row])[0]
    return None


class BulkSave:
    """One run of stored rows like ``row``, or of new rows. Making or using one may raise ``NeedsView``.

    The draft of ``row``, if there is one, has the fields already.
    """

    def __init__(self, access: Access, row: Model | None, bound: BoundDraft | None = None) -> None:
        self.access, self.ctx, self.is_adding = access, access.ctx, row is None
        self.is_proposing = bound is None and holds_all(self.ctx)
        stops_before_hooks = self.is_proposing or self.ctx.work.dry_run
        if save_runs_site_code(access, row) and (
            row is None or (not stops_before_hooks and has_hooks(access, row)) or checks_run_site_code(access)
        ):
            raise NeedsView
        from django.contrib.admin.models import LogEntry  # A site without the admin cannot import it.

        if not self.is_proposing and may_hold(self.ctx, access.model, LogEntry):
            raise NeedsView
        key = BulkSave, access, self.is_adding
        if (
            shared := self._shared(row, bound) if bound else self.ctx.work.once(key, lambda: self._shared(row))
        ) is None:
            raise NeedsView
        self._form, self.alias = shared
        if bound is None and not self.is_proposing:
            require_independent_rows(self.ctx, access.model, self.alias)
        self.fields, self._admitted = self._form.fields, set[int]()
        self.checks = ColumnChecks(self.fields, self.alias)

    def _shared(self, row: Model | None, bound: BoundDraft | None = None) -> tuple[SharedForm, str] | None:
        """Return the form that the rows share, and their database, if nothing about the type needs the view."""
        access = self.access
        is_plain = is_one_plain_table(access.model) and not access.model._meta.order_with_respect_to
        if not is_plain or not (bound or access.can_write(row)):
            return None
        try:
            fields = bound.fields if bound else access.fields(row, with_members=False)
        except CallError:
            return None
        alias = (bound and bound.draft.alias) or access.rows().db
        if self.is_adding and not connections[alias].features.can_return_rows_from_bulk_insert:
            return None
        return (SharedForm(access, row, fields), alias) if ColumnChecks(fields, alias).are_complete else None

    def admit(self, rows: Iterable[Model | None]) -> None:
        """Raise ``NeedsView`` unless ``fields`` are those of each stored row. ``save`` sees to its own rows."""
        unknown = [row for row in rows if row is not None and id(row) not in self._admitted]
        self._form.require_for(unknown)
        self._admitted.update(map(id, unknown))

    def save(self, rows: Sequence[RowChange]) -> list[Model]:
        """Validate and write rows that each have changes, and are locked and freshly read.

        Return them as stored, or none if they are only tried or proposed.
        """
        ctx, state = self.ctx, Rehearsal.of(self.ctx)
        if not rows:
            return []
        sides = (side for row in rows for change in row.changes.values() for side in change.sides)
        if sum(len(side) for side in sides if isinstance(side, str)) > CHARACTERS_AT_ONCE:
            raise NeedsView
        self.admit(row.stored for row in rows)
        self._require_no_conflict(rows)
        self.checks.validate(rows)
        with writing_in_bulk(ctx, self.alias):
            if self.is_proposing:
                self._propose(rows)
                return []
            new = self._insert(rows) if self.is_adding else []
            keys = [] if self.is_adding else self._update(rows)
            if ctx.work.dry_run:
                if state.precedes_real_run:
                    state.written.update(str(reference_to(row.stored)) for row in rows if row.stored is not None)
                return []
            saved = self._refreshed(new) if self.is_adding else self._read_again(rows, keys)
            self._record(rows, saved)
            self._log(rows, saved)
        return saved

    def _propose(self, rows: Sequence[RowChange]) -> None:
        options = self.access.model._meta
        if options.constraints or options.unique_together:
            with self.ctx.work.atomic(keep=False):  # The checks leave these to the database.
                (self._insert if self.is_adding else self._update)(rows)
        propose_saves(self.access, self.fields, self.alias, rows)

    def _require_no_conflict(self, rows: Sequence[RowChange]) -> None:
        if any(type(change) is not ValueChange for row in rows for change in row.changes.values()):
            raise NeedsView
        if self.is_adding:
            return
        model, adjusted, stored = self.access.model, ChangeSet.of(self.ctx).adjusted, _stored_rows(rows)
        if len({row.pk for row in stored}) < len(rows) or (adjusted and adjusted.keys() & map(reference_to, stored)):
            raise NeedsView
        require_routed_to(self.alias, model, stored)
        for name in {name for row in rows for name in row.changes}:
            if not self.checks.takes(name):
                raise NeedsView
            for row, each, now in zip(rows, stored, read_column(self.fields.columns[name], stored), strict=True):
                change: Any = row.changes.get(name)
                if change and (change.old != now or change.seal) and any(conflicts_in(row.changes, each, self.fields)):
                    raise NeedsView

    @property
    def _table(self) -> QuerySet[Any]:
        return QuerySet(self.access.model, using=self.alias)

    def _insert(self, rows: Sequence[RowChange]) -> list[Model]:
        model = self.access.model
        new = [model(**row.values) for row in rows]
        require_routed_to(self.alias, model, new)
        return insert_each(self._table, new)

    def _update(self, rows: Sequence[RowChange]) -> list[Any]:
        fields: Any = self.access.model._meta.concrete_fields
        stamps = {f.attname: f.pre_save(SimpleNamespace(), False) for f in fields if getattr(f, "auto_now", False)}
        values = {row.stored.pk: row.values | stamps for row in rows if row.stored is not None}
        update_each(self._table, values)
        return list(values)

    def _refreshed(self, new: list[Model]) -> list[Model]:
        """Give new rows the values that the database has stored for them, and return them."""
        names = [field.attname for field in self.access.model._meta.concrete_fields]
        waiting = {row.pk: row for row in new}
        for key, *values in self._table.filter(pk__in=list(waiting)).order_by().values_list("pk", *names):
            if key in waiting:
                vars(waiting.pop(key)).update(zip(names, values, strict=True))
        if waiting:
            raise NeedsView
        return new

    def _read_again(self, rows: Sequence[RowChange], keys: Sequence[Any]) -> list[Model]:
        """Return the rows as the database has stored them, with what the policy's query had added to them."""
        found = {row.pk: row for row in with_keys(self._table, keys)}
        if found.keys() != {*keys}:
            raise NeedsView
        for earlier in _stored_rows(rows):
            vars(stored := found[earlier.pk]).update(vars(earlier) | vars(stored))
        return [found[key] for key in keys]

    def _record(self, rows: Sequence[RowChange], saved: Sequence[Model]) -> None:
        ctx, key, recorded = self.ctx, key_id(), self._recorded(rows, saved)
        verb, edits = "add" if self.is_adding else "change", []
        with known_to_lack_members(saved if self.is_adding else ()):
            for stored, changes, label in zip(saved, recorded, labels_of(ctx, saved), strict=True):
                sealed = seals(stored, but=changes) if self.is_adding else {}
                edits.append(edit_of(ctx, stored, verb, label, changes=changes, seals=sealed, key=key))
        are_alike = all(self._alike_to_undo(recorded, saved))
        store_edits(ctx, edits, undo_alike=are_alike, can_undo=are_alike and self._is_all_undo_needs(recorded))

    def _recorded(self, rows: Sequence[RowChange], saved: Sequence[Model]) -> list[Changes]:
        """Return what the history keeps of each row, as ``Recorder`` does, but a column at a time."""
        recorded: list[Changes] = [{} for _ in rows]
        stored, drafted = _stored_rows(rows), {name for row in rows for name in row.changes}
        for name, field in self.fields.readable.items():
            if field.many_to_many or getattr(field, "auto_now", False):
                continue
            before, after = read_column(field, stored) or [UNSET] * len(rows), read_column(field, saved)
            if before == after and name not in drafted:
                continue
            same = adapter_of(field).same
            for row, changes, old, new in zip(rows, recorded, before, after, strict=True):
                sent: Any = row.changes.get(name)
                has_changed = old is UNSET or not same(old, new)
                # A value that the database has altered is reported as adjusted, which takes the row's own form.
                if not same(new, sent.new) if sent else has_changed and name in row.given:
                    raise NeedsView
                if has_changed:
                    changes[name] = ValueChange(new, old=old, derived=None if sent else True)
        return recorded

    def _is_all_undo_needs(self, recorded: Sequence[Changes]) -> bool:
        """Return whether an undo needs no more than ``_alike_to_undo`` asks: no delete, and no earlier related row."""
        columns = self.fields.columns
        if self.is_adding or any(columns[name].is_relation for changes in recorded for name in changes):
            return False
        return self.access.views_all

    def _alike_to_undo(self, recorded: Sequence[Changes], saved: Sequence[Model]) -> Iterator[bool]:
        """Yield whether the user still has every row and the same form, and whether that takes each earlier value."""
        yield self.is_adding or not answers_by_row(self.access, saved[0])
        yield self.access.views_all or not self.access.can("view")
        visible = self.access.rows()
        if may_exclude_rows(visible.query):
            yield len({*visible.filter(pk__in=[row.pk for row in saved]).values_list("pk", flat=True)}) == len(saved)
        earlier: dict[str, list[Any]] = defaultdict(list)
        for changes in () if self.is_adding else recorded:
            for name, change in changes.items():
                earlier[name].append(change.sides[0])
        for name in filter(self.fields.is_editable, earlier):
            yield self.checks.takes(name) and all(self.checks.accepts(name, data) for data in {*earlier[name]})

    def _log(self, rows: Sequence[RowChange], saved: Sequence[Model]) -> None:
        from django.contrib.admin.models import ADDITION, CHANGE, LogEntry

        form_fields, groups = self.fields.form_fields, defaultdict(list)
        as_stored = [dict(vars(stored)) for stored in saved]
        for row, stored in zip(rows, saved, strict=True):
            # The admin names a row by the values of its form, whose decimals and times the database writes its own way.
            vars(stored).update(row.values)
            groups[frozenset(() if self.is_adding else row.changes)].append(stored)
        for names, group in groups.items():
            form: Any = SimpleNamespace(
                changed_data=[name for name in form_fields if name in names], fields=form_fields
            )
            message = construct_change_message(form, [], self.is_adding)
            LogEntry.objects.log_actions(self.ctx.user.pk, group, ADDITION if self.is_adding else CHANGE, message)
        for stored, values in zip(saved, as_stored, strict=True):
            vars(stored).update(values)


def _stored_rows(rows: Sequence[RowChange]) -> list[Model]:
    return [row.stored for row in rows if row.stored is not None]
