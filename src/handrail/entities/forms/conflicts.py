"""Refusing a write that conflicts with a later edit, and saying who made that edit."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from itertools import islice
from typing import Any

from django.db.models import Model
from django.utils import timezone, translation

from handrail.db.transactions import UnitOfWork
from handrail.entities.display.cuts import cut, is_cut
from handrail.entities.display.hunks import hunks
from handrail.entities.display.values import plain, shown
from handrail.entities.drafts.changes import UNSET, Changes, FieldChange, MembersChange, change_at
from handrail.entities.drafts.conflicts import Conflict, conflicts_of, merge_draft
from handrail.entities.drafts.draft import Draft
from handrail.entities.drafts.formats import data_of
from handrail.entities.drafts.seals import KEY_IS_GONE
from handrail.entities.drafts.session import ENTITY_KIND
from handrail.entities.drafts.tables import edits_of_row
from handrail.entities.fields.base import ChangedPart, Field
from handrail.entities.fields.registry import adapter_of
from handrail.entities.fields.scalars import with_plain_line_ends
from handrail.entities.fields.secrets import masked, secret_columns
from handrail.entities.policies.access import Access, access_to
from handrail.entities.policies.admin import AdminPolicy
from handrail.entities.policies.field_access import FieldAccess
from handrail.entities.policies.inline_access import InlineAccess
from handrail.handles.storage import Entry, HandleStorage
from handrail.tools import Context, InputError, Problem
from handrail.tools.wording import quoted

SEARCHED_ENTRIES = 50
CONFLICT_TEXT = 300
SHOWN_HUNKS = 3
_ALREADY_APPLIED = (
    "This call has probably been applied already, so do not repeat it. entity_history shows what that change did, "
    "and entity_discard drops what a draft still holds."
)
_TO_REMOVE = (
    'Ours removes the row. To remove it all the same, send it in "remove" again and save. To keep it, drop this '
    "inline's changes with entity_discard."
)


@dataclass(frozen=True, slots=True)
class Author:
    """Who changed a field. Only an entry of Handrail's history has a ``change``; the admin's log has none."""

    username: str
    at: datetime
    is_viewer: bool
    change: str | None = None


@dataclass(frozen=True, slots=True)
class Report:
    """A conflict in words. Its advice is kept apart, since another conflict of the same call may overrule it."""

    problem: Problem
    advice: str
    is_repeat: bool = False
    """Whether the caller made the other change, and so is probably repeating a call."""


def author_of(
    access: Access, row: Model, fields: FieldAccess, path: tuple[str, ...], old: Any, now: Any
) -> Author | None:
    """Return who changed a readable field from ``old`` to ``now``, if history or the admin's log knows.

    If the viewer made one of several changes in between, that one is returned, since they may be repeating it.
    """
    field, user = fields.readable[path[-1]], access.ctx.user
    edits = islice(edits_of_row(row), SEARCHED_ENTRIES)
    if getattr(field, "auto_now", False) and isinstance(seen := adapter_of(field).decode(old), datetime):
        # History has no time stamps, but every save sets them.
        own = next((edit for edit in edits if edit.user_id == user.pk and edit.at > seen), None)
        return own and Author(own.username, own.at, is_viewer=True, change=str(own.change))
    changes = [(edit, change) for edit in edits if (change := _change_at(edit, path))]
    start = next((n for n, (_, change) in enumerate(changes) if _starts_at(field, change, old)), None)
    newest = changes[0][0] if changes else None
    is_current = bool(changes) and _ends_at(field, changes[0][1], now)
    since = changes[: start + 1] if start is not None else changes[:1] if is_current else []
    if own := next((edit for edit, _ in since if edit.user_id == user.pk), None):
        return Author(own.username, own.at, is_viewer=True, change=str(own.change))
    if newest and is_current:
        return Author(newest.username, newest.at, is_viewer=False, change=str(newest.change))
    return _from_admin_log(access, row, fields, path[0], newest) if len(path) == 1 else None


def _change_at(edit: Any, path: tuple[str, ...]) -> FieldChange | None:
    """Return what an edit did to a field, or to a field of an inline's row. A new row's first values are no change."""
    path = path if len(path) == 1 else (path[0], "change", *path[2:])
    return change_at(data_of(edit).changes, path) if edit.verb == "change" else None


def _starts_at(field: Field, change: FieldChange, value: Any) -> bool:
    return change.old is not UNSET and adapter_of(field).same(change.old, value)


def _ends_at(field: Field, change: FieldChange, value: Any) -> bool:
    if isinstance(change, MembersChange):
        return not {*change.remove} & {*value} and bool(change.remove or {*change.add} & {*value})
    return adapter_of(field).same(change.sides[1], value)


def _from_admin_log(access: Access, row: Model, fields: FieldAccess, name: str, edit: Any) -> Author | None:
    """Return the last person whom the row's History page names for this field, after ``edit``."""
    if not isinstance(access.policy, AdminPolicy) or name not in fields.form.fields:
        return None
    from django.contrib.admin.models import LogEntry
    from django.contrib.admin.options import get_content_type_for_model

    with translation.override(None):  # The log has untranslated labels.
        label = str(fields.form.fields[name].label or name)
    log = LogEntry.objects.filter(content_type=get_content_type_for_model(row), object_id=str(row.pk))
    log = log.filter(action_time__gte=edit.at) if edit else log
    entries = [e for e in log.select_related("user").order_by("-pk")[:SEARCHED_ENTRIES] if label in _labels_in(e)]
    if edit and entries and entries[-1].user_id == edit.user_id:
        entries.pop()  # That edit's own entry.
    if not entries:
        return None
    return Author(entries[0].user.get_username(), entries[0].action_time, entries[0].user_id == access.ctx.user.pk)


def _labels_in(entry: Any) -> list[str]:
    """Return the labels of the row's own fields that a log entry names. A site may write any text there."""
    try:
        changes = [part.get("changed", {}) for part in json.loads(entry.change_message)]
        return [label for change in changes if "name" not in change for label in change.get("fields", ())]
    except (ValueError, TypeError, AttributeError):
        return []


def refuse_conflicts(
    ctx: Context,
    draft: Draft,
    fields: FieldAccess | None = None,
    inlines: Mapping[str, InlineAccess] | None = None,
    *,
    advice: str = "",
) -> None:
    """Fail with old, theirs and ours for each field. The draft stays, and setting a field again then settles it."""
    merge_draft(draft, inlines or {})
    if found := list(conflicts_of(draft, fields, inlines or {})):
        ctx.work.afterwards(partial(_note_as_seen, draft, found))
        usual = (
            "To replace theirs, set the field's whole value again and save. To keep or build on theirs, first drop "
            "ours with entity_discard."
            if fields
            else "Set it again, or start again from a new handle."
        )
        raise conflict_error(
            [report(ctx, draft, c, _TO_REMOVE if c.path[1:2] == ("remove",) else usual) for c in found], advice
        )


def report(ctx: Context, draft: Draft, conflict: Conflict, advice: str) -> Report:
    if conflict.is_unknown:
        message = f"There is no telling whether this has changed since it was drafted: {KEY_IS_GONE}."
        return Report(Problem(conflict.path, message, {"theirs": "(hidden)"}), advice)
    access, field = access_to(ctx, draft.model), conflict.field
    values = {"old": conflict.old, "theirs": conflict.theirs, "ours": conflict.ours}
    if access and conflict.fields and field.name in conflict.fields.readable:
        values = {side: shown(access, conflict.fields, field.name, v, CONFLICT_TEXT) for side, v in values.items()}
        if parts := conflict.parts(conflict.theirs):
            values = _by_part(parts, conflict.parts(conflict.ours))
    elif access or field.name in secret_columns(draft.model):
        values = dict.fromkeys(values, "(hidden)")
    else:
        values = {side: plain(field, masked(value), CONFLICT_TEXT) for side, value in values.items()}
    if any(map(is_cut, values.values())) and all(isinstance(text, str) for text in (conflict.old, conflict.theirs)):
        # Long texts mostly begin alike, so their beginnings do not show what the colleague did.
        old, theirs = (with_plain_line_ends(text) for text in (conflict.old, conflict.theirs))
        values["their_hunks"] = hunks(old, theirs, SHOWN_HUNKS)
    sides = ", ".join(f"{side} {json.dumps(value, ensure_ascii=False)}" for side, value in values.items())
    author = None
    if access and draft.stored is not None and conflict.fields and field.name in conflict.fields.readable:
        author = author_of(access, draft.stored, conflict.fields, conflict.path, conflict.old, conflict.theirs)
    if author and author.change:
        values |= {"changed_by": author.username, "change": author.change}
    is_repeat = bool(author and author.change and author.is_viewer)
    return Report(Problem(conflict.path, f"Conflict: {_who(author)}: {sides}.", values), advice, is_repeat)


def _by_part(theirs: list[ChangedPart], ours: list[ChangedPart]) -> dict[str, Any]:
    """Return the three sides of a conflict, each with the texts of the first parts at issue, by their paths."""
    theirs, ours = theirs[:SHOWN_HUNKS], ours[:SHOWN_HUNKS]
    sides = {
        "old": {part.path: part.old for part in (*ours, *theirs)},
        "theirs": {part.path: part.new for part in theirs},
        "ours": {part.path: part.new for part in ours},
    }
    return {
        side: {path: text and cut(text, CONFLICT_TEXT) for path, text in texts.items()} for side, texts in sides.items()
    }


def _who(author: Author | None) -> str:
    if author is None:
        return "someone else has changed this"
    name = "you" if author.is_viewer else quoted(author.username)
    at = (timezone.localtime(author.at) if timezone.is_aware(author.at) else author.at).isoformat(timespec="seconds")
    if author.change is None:
        return f"this has changed, and the admin's log last names {name} for it, at {at}"
    return f"{name} changed this at {at}, in change {author.change}"


def conflict_error(found: Sequence[Report | Problem], advice: str = "") -> InputError:
    """Return one error. ``advice`` replaces each conflict's own, and a repeated call is never advised to resend."""
    if any(isinstance(each, Report) and each.is_repeat for each in found):
        advice = advice or _ALREADY_APPLIED
    return InputError(
        problems=[
            replace(each.problem, message=f"{each.problem.message} Nothing was saved. {advice or each.advice}")
            if isinstance(each, Report)
            else each
            for each in found
        ]
    )


def _note_as_seen(draft: Draft, conflicts: list[Conflict]) -> None:
    """After the rollback, and beside the drafted values: only a caller who has seen their value may replace it."""

    def note(changes: Changes) -> None:
        for conflict in conflicts:
            if change := change_at(changes, conflict.path):
                change.seen = conflict.theirs

    note(draft.changes)
    if draft.handle is None or draft.written is None:
        return
    storage = HandleStorage(draft.user)
    with UnitOfWork().atomic():
        entry = storage.read([draft.handle], lock=True).get(draft.handle)
        if entry and (latest := Draft.load(draft.user, draft.handle, entry.data)):
            note(latest.changes)
            storage.replace({draft.handle: Entry(ENTITY_KIND, latest.dump())}, kinds=[ENTITY_KIND])
