"""These classes record what a save changed, by reading its rows before and after."""

from collections.abc import Collection, Iterator
from functools import partial
from typing import Any

from django.db.models import Model

from handrail.db.querysets import with_keys
from handrail.entities.display.values import shown
from handrail.entities.drafts.bound import BoundDraft
from handrail.entities.drafts.changes import (
    Change,
    Changes,
    InlineChange,
    MembersChange,
    SecretChange,
    ValueChange,
    differences,
    first_members,
    snapshot,
    with_delta,
)
from handrail.entities.drafts.seals import key_id, seals
from handrail.entities.fields.registry import adapter_of
from handrail.entities.fields.rows import id_of, reference_to
from handrail.entities.forms.validation import Validated, drafted_forms
from handrail.entities.policies.field_access import FieldAccess
from handrail.entities.policies.inline_access import InlineAccess
from handrail.entities.writes.cascades import Cascade
from handrail.entities.writes.change_set import ChangeSet, note

ADJUSTED_TEXT = 200
ADJUSTED_MEMBERS = 10


class Recorder:
    """Writes a save's history entry. Make it before the save, and call ``record`` after."""

    def __init__(self, bound: BoundDraft, validated: Validated, secrets: Collection[str]) -> None:
        self.bound, self.validated = bound, validated
        draft = bound.draft
        self.drafted = drafted = draft.changes
        self.settled_members, self.settled_rows = validated.short.settled_members(), validated.short.settled_rows()
        self.before = None if draft.stored is None else self._snapshot(draft.stored)
        self.of_inlines = of_inlines = InlineChange.among(drafted)
        self.inlines = {name: bound.inlines[name] for name in of_inlines}
        self.rows = {
            name: {key: snapshot(inline.any_row, row) for key, row in self._unsettled(inline, inline.rows).items()}
            for name, inline in self.inlines.items()
        }
        going = {n: [i.rows[key] for key in of_inlines[n].remove if key in i.rows] for n, i in self.inlines.items()}
        all_going = [row for rows in going.values() for row in rows]
        self.irreversible = ""
        # Only the site's code knows what a form-only field does.
        own = drafted.keys() - bound.fields.columns.keys() - self.inlines.keys()
        own -= {name for field in bound.fields.readable.values() for name in adapter_of(field).form_fields}
        secrets = {*secrets, *(drafted.keys() & bound.fields.secret)}
        self.unrecorded = {*secrets, *own}
        in_rows = any(
            r.keys() & i.any_row.secret for n, i in self.inlines.items() for r in of_inlines[n].change.values()
        )
        if self.before is not None and (secrets or in_rows):
            self.irreversible = "It set a password or another secret, which is not recorded."
        elif self.before is not None and (
            own or any(_sets_own_field(i, of_inlines[n]) for n, i in self.inlines.items())
        ):
            self.irreversible = "It set a field that only the form has, and what came of that is not recorded."
        elif not all(_can_return(inline, going[name], all_going) for name, inline in self.inlines.items()):
            self.irreversible = "It deleted inline rows, and with them more than their form shows."

    def record(self, row: Model) -> None:
        bound = self.bound
        now = snapshot(bound.fields, row) if self.before is None else self._snapshot(row)
        changes = _column_changes(bound.fields, self.drafted, self.before, now)
        changes |= {name: SecretChange() for name in self.unrecorded}
        for inline in self.inlines.values():
            after = InlineAccess(inline.inline, self._parent(inline, row), visible=True, writable=False)
            if not (of_inline := self._inline_change(inline, self._unsettled(inline, after.rows))).is_empty:
                changes[self._saved_name(inline, row)] = of_inline
        note(
            bound.ctx,
            row,
            "change" if self.before is not None else "add",
            irreversible=self.irreversible,
            changes=changes,
            seals=seals(row, but=changes.keys() - self.unrecorded) if self.before is None else {},
            key=key_id(),
        )

    def _snapshot(self, row: Model) -> dict[str, Any]:
        settled = {name: change for name, change in self.drafted.items() if name in self.settled_members}
        return snapshot(self.bound.fields, row, self.drafted, only_named=settled)

    def _unsettled(self, inline: InlineAccess, rows: dict[str, Model]) -> dict[str, Model]:
        """Return those of an inline's rows that the save could change."""
        settled = self.settled_rows.get(inline.name, ())
        return {key: row for key, row in rows.items() if key not in settled}

    def _parent(self, inline: InlineAccess, row: Model) -> Model:
        """Return the row that holds an inline: the saved ``row``, or one of an outer inline."""
        if inline.outer is None:
            return row
        formset: Any = self.validated.inlines[inline.name]
        if inline.inline.in_revision:
            return formset.instance  # type: ignore[no-any-return]
        parent: Model = inline.outer.rows.get(inline.key, formset.instance)
        return parent

    def _saved_name(self, inline: InlineAccess, row: Model) -> str:
        """Return an inline's name now that the new rows around it have their ids."""
        if inline.outer is None:
            return inline.name
        parent = self._parent(inline, row)
        return f"{self._saved_name(inline.outer, row)}.{id_of(parent, parent.pk)}.{inline.inline.name}"

    def _inline_change(self, inline: InlineAccess, rows: dict[str, Model]) -> InlineChange:
        fields, before, drafted = inline.any_row, self.rows[inline.name], self.of_inlines[inline.name].change
        missing = before.keys() - rows.keys() - {*self.of_inlines[inline.name].remove}
        if missing and not inline.inline.in_revision:
            # An edit may take a row out of the inline's queryset without deleting it.
            keys = [inline.rows[key].pk for key in missing]
            if left := with_keys(inline.model._base_manager.using(inline.alias), keys):
                rows = rows | {id_of(row, row.pk): row for row in left}
                self.irreversible = "It changed an inline row so that the form no longer has it."
        after = {key: snapshot(fields, row) for key, row in rows.items()}
        changed = {key: differences(fields, before[key], after[key]) for key in before if key in after}
        for key, changes in changed.items():
            for name in changes.keys() - drafted.get(key, {}).keys():
                changes[name].derived = True
            changes |= {name: SecretChange() for name in fields.secret & drafted.get(key, {}).keys()}
        added, removed = [key for key in after if key not in before], [key for key in before if key not in after]
        values = {key: differences(fields, None, after[key]) for key in added}
        return InlineChange(
            add=list(values.values()),
            change={key: changes for key, changes in changed.items() if changes},
            remove=removed,
            removed={key: differences(fields, None, before[key]) for key in removed},
            keys=added,
            seals={key: seals(rows[key], but=values[key]) for key in added},
        )


def _column_changes(
    fields: FieldAccess, drafted: Changes, before: dict[str, Any] | None, after: dict[str, Any]
) -> Changes:
    """Return what the history keeps of a row's own fields, given their snapshots."""
    changes = differences(fields, before, after)
    for name, change in changes.items():
        if (sent := drafted.get(name)) is None:
            change.derived = True
        elif isinstance(change, ValueChange) and isinstance(sent, ValueChange):
            change.secret_keys = sent.secret_keys
    return changes


def _sets_own_field(inline: InlineAccess, change: InlineChange) -> bool:
    return any(row.keys() - inline.any_row.columns.keys() for row in change.change.values())


def _can_return(inline: InlineAccess, rows: list[Model], all_going: list[Model]) -> bool:
    """Return whether adding these rows and the save's other removed ones again would restore all that they took."""
    if not rows:
        return True
    links = {getattr(getattr(inline.formset, name, None), "name", None) for name in ("fk", "ct_field", "ct_fk_field")}
    fields = inline.any_row
    for name, field in fields.columns.items():
        made_anew = field.primary_key or name in links or field.generated or getattr(field, "auto_now", False)
        if not made_anew and not (name in fields.readable and name in fields.editable):
            return False
    if inline.inline.in_revision:
        return not any(inner.rows for row in rows for inner in inline.inner(id_of(row, row.pk)).values())
    return not Cascade(rows).others(all_going)


class Adjustments:
    """Finds the values that the site stored otherwise than they were sent. It is used like ``Recorder``."""

    def __init__(self, bound: BoundDraft, validated: Validated) -> None:
        self.bound = bound
        self.sent = []
        settled = validated.short.settled_members()
        for stored, form, changes, path in drafted_forms(bound, validated):
            if path and bound.inlines[str(path[0])].inline.in_revision:
                continue
            fields = bound.inlines[str(path[0])].any_row if path else bound.fields
            given = [name for name in fields.readable if name in bound.given and not path]
            unchanged = {name: _unchanged(fields, stored, name) for name in given} if stored is not None else {}
            sent = {name: change for name, change in (unchanged | changes).items() if path or name not in settled}
            self.sent.append((form.instance, path, fields, dict(_sent(fields, stored, sent))))

    def record(self, stored: Model) -> None:
        """Add the differences to the change set, if the saved row's form shows them."""
        ctx, access = self.bound.ctx, self.bound.access
        adjusted: dict[str, Any] = {}
        saved: BoundDraft | None = None
        for instance, path, fields, sent in self.sent:
            row = _read_again(instance) if path else stored
            if row is None:
                adjusted[f"{path[0]}.{f'new-{path[2] + 1}' if isinstance(path[2], int) else path[2]}"] = None
                continue
            if not (differing := dict(_differing(fields, row, sent))):
                continue
            if saved is None:
                if (visible := access.fetch([stored.pk]).get(stored.pk)) is None:
                    break
                saved = BoundDraft.apart(access, visible).even_if_refused()
            if not path:
                adjusted |= _shown(saved, saved.fields, differing, sent, "")
            elif (inline := saved.inlines.get(str(path[0]))) and (key := id_of(row, row.pk)) in inline.rows:
                adjusted |= _shown(saved, inline.row(key), differing, sent, f"{inline.name}.{key}.")
        change_set, ref = ChangeSet.of(ctx), str(reference_to(stored))
        earlier = change_set.adjusted.get(ref, {})
        if adjusted or earlier:
            kept = {name: value for name, value in earlier.items() if name not in self.sent[0][-1]}
            change_set.adjusted[ref] = kept | adjusted
            ctx.work.on_rollback(lambda: change_set.adjusted.update({ref: earlier}))


def _sent(fields: FieldAccess, stored: Model | None, changes: Changes) -> Iterator[tuple[str, Any]]:
    """Yield the encoded value of each drafted, readable field but uploads, which the storage names."""
    for name, change in changes.items():
        if (field := fields.readable.get(name)) is None:
            continue
        if field.many_to_many:
            yield name, sorted(with_delta(first_members(fields, field, stored), change))
        elif isinstance(change, ValueChange) and not change.upload:
            yield name, change.new


def _unchanged(fields: FieldAccess, stored: Model, name: str) -> Change:
    """Return the change for a value that was sent as it is stored. The site's code may still replace it."""
    field = fields.readable[name]
    return MembersChange([], []) if field.many_to_many else ValueChange(adapter_of(field).read(stored))


def _read_again(row: Model) -> Model | None:
    rows = [] if row._state.adding else with_keys(type(row)._base_manager.using(row._state.db), [row.pk])
    return next(iter(rows), None)


def _differing(fields: FieldAccess, row: Model, sent: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    for name, value in sent.items():
        field = fields.readable[name]
        now = adapter_of(field).read(row)
        if now != value and (field.many_to_many or not adapter_of(field).same(now, value)):
            yield name, now


def _shown(
    bound: BoundDraft, fields: FieldAccess, stored: dict[str, Any], sent: dict[str, Any], prefix: str
) -> dict[str, Any]:
    values = {}
    for name in [name for name in stored if name in fields.readable]:
        show = partial(shown, bound.access, fields, name)
        # Ignore a difference in hidden members or secret keys.
        if show(stored[name]) == show(sent[name]):
            continue
        value = show(stored[name], ADJUSTED_TEXT)
        if fields.readable[name].many_to_many and len(value) > ADJUSTED_MEMBERS:
            value = [*value[:ADJUSTED_MEMBERS], f"[cut: {len(value)} in all; read them with field_get_value]"]
        values[prefix + name] = value
    return values
