"""What a save really changed, read from the database before and after it.

The form is that of a draft's changes. Beside it, ``"derived"`` marks a value that the site's own code set,
``"secret"`` stands in for a password or a field of the form's own, and an inline has the ``"keys"`` of its added rows
and its ``"removed"`` rows. An added row has the ``"seals"`` of its other fields, and ``"key"`` names their secret key.
Only what the user's form shows is recorded, so a hidden secret never is.
"""

from collections.abc import Collection
from typing import Any

from django.db.models import Model

from handrail.entities.cascades import Cascade
from handrail.entities.changes import Change, Changes, member_ids
from handrail.entities.history.seals import key_id, seals
from handrail.entities.history.table import note
from handrail.entities.inlines import InlineLayout
from handrail.entities.layouts import Layout
from handrail.entities.references import id_of
from handrail.entities.rows import with_keys
from handrail.entities.sheets import Sheet
from handrail.entities.values import read, same


def snapshot(layout: Layout, row: Model, drafted: Collection[str] | None = None) -> dict[str, Any]:
    """The readable values, encoded, less time stamps. ``drafted`` limits the many-to-many fields: each is a query."""
    return {
        name: member_ids(field, row) if field.many_to_many else read(field, row)
        for name, field in layout.readable.items()
        if (not field.many_to_many or drafted is None or name in drafted) and not getattr(field, "auto_now", False)
    }


def differences(layout: Layout, before: dict[str, Any] | None, after: dict[str, Any]) -> Changes:
    """Two snapshots as changes. Without ``before``, the row is new."""
    changes: Changes = {}
    for name, new in after.items():
        field, old = layout.readable[name], (before or {}).get(name)
        if field.many_to_many:
            have, want = {*(old or ())}, {*new}
            if have != want:
                changes[name] = {"add": sorted(want - have), "remove": sorted(have - want)}
        elif before is None:
            changes[name] = {"new": new}
        elif not same(field, old, new):
            changes[name] = {"old": old, "new": new}
    return changes


def removed_rows(inline: InlineLayout, ids: Collection[str]) -> dict[str, Changes]:
    """The values of an inline's rows that are about to go."""
    layout = inline.any_row
    return {key: differences(layout, None, snapshot(layout, inline.rows[key])) for key in ids if key in inline.rows}


class Recorder:
    """Made just before a save, and told of the row just after it."""

    def __init__(self, sheet: Sheet, secrets: Collection[str]) -> None:
        self.sheet = sheet
        draft = sheet.draft
        self.drafted = drafted = draft.changes
        self.before = None if draft.stored is None else snapshot(sheet.layout, draft.stored, drafted)
        self.inlines = {name: sheet.inlines[name] for name in drafted if "change" in drafted[name]}
        self.rows = {name: _snapshots(inline) for name, inline in self.inlines.items()}
        self.irreversible = ""
        # What the site's code does with a field that only the form has, nobody can tell.
        own = drafted.keys() - sheet.layout.columns.keys() - self.inlines.keys()
        secrets = {*secrets, *(drafted.keys() & sheet.layout.secret)}
        self.unrecorded = {*secrets, *own}
        in_rows = any(
            r.keys() & i.any_row.secret for n, i in self.inlines.items() for r in drafted[n]["change"].values()
        )
        if self.before is not None and (secrets or in_rows):
            self.irreversible = "It set a password or another secret, which is not recorded."
        elif self.before is not None and (own or any(_sets_own_field(i, drafted[n]) for n, i in self.inlines.items())):
            self.irreversible = "It set a field that only the form has, and what came of that is not recorded."
        elif not all(_can_return(inline, drafted[name]["remove"]) for name, inline in self.inlines.items()):
            self.irreversible = "It deleted inline rows, and with them more than their form shows."

    def record(self, row: Model) -> None:
        sheet = self.sheet
        changes = differences(
            sheet.layout, self.before, snapshot(sheet.layout, row, None if self.before is None else self.drafted)
        )
        for name in changes.keys() - self.drafted.keys():
            changes[name]["derived"] = True
        for name in changes.keys() & self.drafted.keys():
            if "secret_keys" in self.drafted[name]:
                changes[name]["secret_keys"] = self.drafted[name]["secret_keys"]
        changes |= {name: {"secret": True} for name in self.unrecorded}
        for name, inline in self.inlines.items():
            after = InlineLayout(inline.inline, row, visible=True, writable=False)
            if any((change := self._inline_change(inline, after.rows)).values()):
                changes[name] = change
        note(
            sheet.ctx,
            row,
            "change" if self.before is not None else "add",
            irreversible=self.irreversible,
            changes=changes,
            seals=seals(row, but=changes.keys() - self.unrecorded) if self.before is None else {},
            key=key_id(),
        )

    def _inline_change(self, inline: InlineLayout, rows: dict[str, Model]) -> Change:
        layout, before, drafted = inline.any_row, self.rows[inline.name], self.drafted[inline.name]["change"]
        if missing := before.keys() - rows.keys() - {*self.drafted[inline.name]["remove"]}:
            # An edit may take a row out of the inline's queryset without deleting it.
            keys = [inline.rows[key].pk for key in missing]
            if left := with_keys(inline.model._base_manager.using(inline.alias), keys):
                rows = rows | {id_of(row, row.pk): row for row in left}
                self.irreversible = "It changed an inline row so that the form no longer has it."
        after = {key: snapshot(layout, row) for key, row in rows.items()}
        changed = {key: differences(layout, before[key], after[key]) for key in before if key in after}
        for key, changes in changed.items():
            for name in changes.keys() - drafted.get(key, {}).keys():
                changes[name]["derived"] = True
            changes |= {name: {"secret": True} for name in layout.secret & drafted.get(key, {}).keys()}
        added, removed = [key for key in after if key not in before], [key for key in before if key not in after]
        values = {key: differences(layout, None, after[key]) for key in added}
        return {
            "add": list(values.values()),
            "seals": {key: seals(rows[key], but=values[key]) for key in added},
            "keys": added,
            "change": {key: changes for key, changes in changed.items() if changes},
            "remove": removed,
            "removed": {key: differences(layout, None, before[key]) for key in removed},
        }


def _snapshots(inline: InlineLayout) -> dict[str, dict[str, Any]]:
    return {key: snapshot(inline.any_row, row) for key, row in inline.rows.items()}


def _sets_own_field(inline: InlineLayout, change: Change) -> bool:
    return any(row.keys() - inline.any_row.columns.keys() for row in change["change"].values())


def _can_return(inline: InlineLayout, ids: Collection[str]) -> bool:
    """Whether adding these rows again, through their form, would bring back all that removing them takes away."""
    rows = [inline.rows[key] for key in ids if key in inline.rows]
    if not rows:
        return True
    links = {getattr(getattr(inline.formset, name, None), "name", None) for name in ("fk", "ct_field", "ct_fk_field")}
    layout = inline.any_row
    for name, field in layout.columns.items():
        made_anew = field.primary_key or name in links or field.generated or getattr(field, "auto_now", False)
        if not made_anew and not (name in layout.readable and name in layout.editable):
            return False
    return not Cascade(rows).others(rows)
