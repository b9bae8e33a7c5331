"""Finding where a colleague has changed what a draft also changes."""

import json
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple

from django.db.models import Model

from handrail.entities.access import access_to
from handrail.entities.changes import Change, Changes, member_ids, with_delta
from handrail.entities.display import is_cut, plain, shown
from handrail.entities.drafts import Draft
from handrail.entities.hunks import hunks
from handrail.entities.inlines import InlineLayout
from handrail.entities.layouts import Layout, holds_password, model_fields
from handrail.entities.values import Field, read, same
from handrail.entities.workspace import ENTITY_KIND
from handrail.handles.shelf import Entry, Shelf
from handrail.tools import Context, InputError, Problem
from handrail.tools.work import Work

SHOWN_TEXT = 300
SHOWN_HUNKS = 3


class Conflict(NamedTuple):
    path: tuple[str, ...]
    """The field, or for a row of an inline: its name, ``"change"``, the row's id and the field."""
    field: Field
    old: Any
    theirs: Any
    ours: Any
    layout: Layout | None


def conflicts_in(
    changes: Changes, stored: Model, layout: Layout | None, path: tuple[str, ...] = ()
) -> Iterator[Conflict]:
    fields = model_fields(type(stored))
    for name, change in changes.items():
        field = fields.get(name)
        if field is None or "old" not in change:
            continue
        if field.many_to_many:
            theirs, ours = member_ids(field, stored), sorted(with_delta(change["old"], change))
            clash = theirs not in (change["old"], ours)
        else:
            theirs, ours = read(field, stored), change["new"]
            clash = not same(field, theirs, change["old"]) and ("upload" in change or not same(field, theirs, ours))
        if clash:
            yield Conflict((*path, name), field, change["old"], theirs, ours, layout)


def refuse_conflicts(
    ctx: Context, draft: Draft, layout: Layout | None = None, inlines: Mapping[str, InlineLayout] | None = None
) -> None:
    """Fail with old, theirs and ours for each field. The draft stays, and setting a field again then settles it."""
    if draft.stored is None:
        return
    found = list(conflicts_in(draft.changes, draft.stored, layout))
    for name, inline in (inlines or {}).items():
        for row_id, changes in draft.changes.get(name, {}).get("change", {}).items():
            if row_id in inline.rows:
                found += conflicts_in(changes, inline.rows[row_id], inline.row(row_id), (name, "change", row_id))
    if found:
        ctx.work.afterwards(partial(_note_as_seen, draft, found))
        advice = (
            "To replace theirs, set the field's whole value again and save. To keep or build on theirs, first drop "
            "ours with entity_discard."
            if layout
            else "Set it again, or start again from a new handle."
        )
        raise InputError(problems=[conflict_problem(ctx, draft, conflict, advice) for conflict in found])


def conflict_problem(ctx: Context, draft: Draft, conflict: Conflict, advice: str) -> Problem:
    access, field = access_to(ctx, draft.model), conflict.field
    values = {"old": conflict.old, "theirs": conflict.theirs, "ours": conflict.ours}
    if access and conflict.layout and field.name in conflict.layout.readable:
        values = {side: shown(access, conflict.layout, field.name, v, SHOWN_TEXT) for side, v in values.items()}
    elif access or holds_password(field):
        values = dict.fromkeys(values, "(hidden)")
    else:
        values = {side: plain(field, value, SHOWN_TEXT) for side, value in values.items()}
    if any(map(is_cut, values.values())) and all(isinstance(text, str) for text in (conflict.old, conflict.theirs)):
        # Long texts mostly begin alike, so their beginnings do not show what the colleague did.
        values["their_hunks"] = hunks(conflict.old, conflict.theirs, SHOWN_HUNKS)
    sides = ", ".join(f"{side} {json.dumps(value, ensure_ascii=False)}" for side, value in values.items())
    return Problem(
        conflict.path, f"Conflict: someone else has changed this: {sides}. Nothing was saved. {advice}", values
    )


def _note_as_seen(draft: Draft, conflicts: list[Conflict]) -> None:
    """After the rollback, and beside the drafted values: only a caller who has seen their value may replace it."""

    def note(changes: Changes) -> None:
        for conflict in conflicts:
            change: Change = changes
            for step in conflict.path:
                change = change.get(step, {})
            change["seen"] = conflict.theirs

    note(draft.changes)
    if draft.handle is None or draft.written is None:
        return
    shelf = Shelf(draft.user)
    with Work().atomic():
        entry = shelf.read([draft.handle], lock=True).get(draft.handle)
        if entry and (latest := Draft.load(draft.user, draft.handle, entry.data)):
            note(latest.changes)
            shelf.replace({draft.handle: Entry(ENTITY_KIND, latest.dump())}, kinds=[ENTITY_KIND])
