"""The values that the site's form, hooks or model stored otherwise than they were sent."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from django.db.models import Model

from handrail.entities.approval.freezing import drafted_forms
from handrail.entities.changes import Change, Changes, first_members, member_ids, with_delta
from handrail.entities.display import shown
from handrail.entities.layouts import Layout
from handrail.entities.ledger import Ledger
from handrail.entities.references import id_of, reference_to
from handrail.entities.rows import with_keys
from handrail.entities.sheets import Sheet
from handrail.entities.validation import Validated
from handrail.entities.values import read, same

SHOWN_TEXT = 200
SHOWN_MEMBERS = 10


class Adjustments:
    """Notes what a save was sent just before it runs, and compares the stored rows with that just after."""

    def __init__(self, sheet: Sheet, validated: Validated) -> None:
        self.sheet = sheet
        self.sent = []
        for stored, form, changes, path in drafted_forms(sheet, validated):
            layout = sheet.inlines[str(path[0])].any_row if path else sheet.layout
            given = [name for name in layout.readable if name in sheet.given and not path]
            unchanged = {name: _unchanged(layout, stored, name) for name in given} if stored is not None else {}
            self.sent.append((form.instance, path, layout, dict(_sent(layout, stored, unchanged | changes))))

    def record(self, stored: Model) -> None:
        """Put the differences in the call's ledger. The saved row's own form decides which of them the user sees."""
        ctx, access = self.sheet.ctx, self.sheet.access
        adjusted: dict[str, Any] = {}
        saved: Sheet | None = None
        for instance, path, layout, sent in self.sent:
            row = _read_again(instance) if path else stored
            if row is None:
                adjusted[f"{path[0]}.{f'new-{path[2] + 1}' if isinstance(path[2], int) else path[2]}"] = None
                continue
            if not (differing := dict(_differing(layout, row, sent))):
                continue
            if saved is None:
                if (visible := access.fetch([stored.pk]).get(stored.pk)) is None:
                    break
                saved = Sheet.apart(access, visible)
            if not path:
                adjusted |= _shown(saved, saved.layout, differing, sent, "")
            elif (inline := saved.inlines.get(str(path[0]))) and (key := id_of(row, row.pk)) in inline.rows:
                adjusted |= _shown(saved, inline.row(key), differing, sent, f"{inline.name}.{key}.")
        ledger, ref = Ledger.of(ctx), str(reference_to(stored))
        earlier = ledger.adjusted.get(ref, {})
        if adjusted or earlier:
            kept = {name: value for name, value in earlier.items() if name not in self.sent[0][-1]}
            ledger.adjusted[ref] = kept | adjusted
            ctx.work.on_rollback(lambda: ledger.adjusted.update({ref: earlier}))


def _sent(layout: Layout, stored: Model | None, changes: Changes) -> Iterator[tuple[str, Any]]:
    """The encoded value that each drafted, readable field should get. Storage names an upload, so it is left out."""
    for name, change in changes.items():
        if (field := layout.readable.get(name)) is None or "upload" in change:
            continue
        if field.many_to_many:
            yield name, sorted(with_delta(first_members(layout, field, stored), change))
        else:
            yield name, change["new"]


def _unchanged(layout: Layout, stored: Model, name: str) -> Change:
    """Return the change for a value that was sent as it is stored. The site's code may still replace it."""
    field = layout.readable[name]
    return {"add": [], "remove": []} if field.many_to_many else {"new": read(field, stored)}


def _read_again(row: Model) -> Model | None:
    rows = [] if row._state.adding else with_keys(type(row)._base_manager.using(row._state.db), [row.pk])
    return next(iter(rows), None)


def _differing(layout: Layout, row: Model, sent: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    for name, value in sent.items():
        field = layout.readable[name]
        now = member_ids(field, row) if field.many_to_many else read(field, row)
        if now != value and (field.many_to_many or not same(field, now, value)):
            yield name, now


def _shown(sheet: Sheet, layout: Layout, stored: dict[str, Any], sent: dict[str, Any], prefix: str) -> dict[str, Any]:
    values = {}
    for name in [name for name in stored if name in layout.readable]:
        show = partial(shown, sheet.access, layout, name)
        # A difference in hidden members or secret keys is none to this user.
        if show(stored[name]) == show(sent[name]):
            continue
        value = show(stored[name], SHOWN_TEXT)
        if layout.readable[name].many_to_many and len(value) > SHOWN_MEMBERS:
            value = [*value[:SHOWN_MEMBERS], f"[cut: {len(value)} in all; read them with field_get_value]"]
        values[prefix + name] = value
    return values
