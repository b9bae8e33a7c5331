"""Refusing a write that conflicts with a later edit, and saying who made that edit."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from itertools import islice
from typing import Any

from django.db.models import Model
from django.utils import timezone, translation

from handrail.db.transactions import UnitOfWork
from handrail.entities.display.cuts import is_cut
from handrail.entities.display.hunks import hunks
from handrail.entities.display.values import plain, shown
from handrail.entities.drafts.changes import Change, Changes
from handrail.entities.drafts.conflicts import Conflict, conflicts_of
from handrail.entities.drafts.draft import Draft
from handrail.entities.drafts.formats import data_of
from handrail.entities.drafts.seals import KEY_IS_GONE
from handrail.entities.drafts.session import ENTITY_KIND
from handrail.entities.fields.secrets import masked, secret_columns
from handrail.entities.fields.values import Field, same, with_plain_line_ends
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


def author_of(
    access: Access, row: Model, fields: FieldAccess, path: tuple[str, ...], old: Any, now: Any
) -> Author | None:
    """Return who changed a readable field from ``old`` to ``now``, if history or the admin's log knows.

    If the viewer made one of several changes in between, that one is returned, since they may be repeating it.
    """
    # The history is shown with the modules that report conflicts, so it cannot be imported before them.
    from handrail.entities.drafts.tables import edits_of_row

    field, user = fields.readable[path[-1]], access.ctx.user
    edits = islice(edits_of_row(row), SEARCHED_ENTRIES)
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


def _change_at(edit: Any, path: tuple[str, ...]) -> Change | None:
    """Return what an edit did to a field, or to a field of an inline's row. A new row's first values are no change."""
    change: Change = data_of(edit).get("changes", {}) if edit.verb == "change" else {}
    for step in path if len(path) == 1 else (path[0], "change", *path[2:]):
        change = change.get(step, {})
    return change if "old" in change or "add" in change else None


def _starts_at(field: Field, change: Change, value: Any) -> bool:
    return "old" in change and same(field, change["old"], value)


def _ends_at(field: Field, change: Change, value: Any) -> bool:
    if field.many_to_many:
        return not {*change["remove"]} & {*value} and bool(change["remove"] or {*change["add"]} & {*value})
    return same(field, change["new"], value)


def _from_admin_log(access: Access, row: Model, fields: FieldAccess, name: str, edit: Any) -> Author | None:
    """Return the last person whom the row's History page names for this field, after ``edit``."""
    from django.contrib.admin.models import LogEntry
    from django.contrib.admin.options import get_content_type_for_model

    if not isinstance(access.policy, AdminPolicy) or name not in fields.form.fields:
        return None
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
    ctx: Context, draft: Draft, fields: FieldAccess | None = None, inlines: Mapping[str, InlineAccess] | None = None
) -> None:
    """Fail with old, theirs and ours for each field. The draft stays, and setting a field again then settles it."""
    if found := list(conflicts_of(draft, fields, inlines or {})):
        ctx.work.afterwards(partial(_note_as_seen, draft, found))
        advice = (
            "To replace theirs, set the field's whole value again and save. To keep or build on theirs, first drop "
            "ours with entity_discard."
            if fields
            else "Set it again, or start again from a new handle."
        )
        raise conflict_error([conflict_problem(ctx, draft, c, _TO_REMOVE if _is_removal(c) else advice) for c in found])


def _is_removal(conflict: Conflict) -> bool:
    return conflict.path[1:2] == ("remove",)


def conflict_problem(ctx: Context, draft: Draft, conflict: Conflict, advice: str) -> Problem:
    if conflict.is_unknown:
        message = f"There is no telling whether this has changed since it was drafted: {KEY_IS_GONE}."
        return Problem(conflict.path, f"{message} Nothing was saved. {advice}", {"theirs": "(hidden)"})
    access, field = access_to(ctx, draft.model), conflict.field
    values = {"old": conflict.old, "theirs": conflict.theirs, "ours": conflict.ours}
    if access and conflict.fields and field.name in conflict.fields.readable:
        values = {side: shown(access, conflict.fields, field.name, v, CONFLICT_TEXT) for side, v in values.items()}
    elif access or field.name in secret_columns(draft.model):
        values = dict.fromkeys(values, "(hidden)")
    else:
        values = {side: plain(field, masked(value), CONFLICT_TEXT) for side, value in values.items()}
    if any(map(is_cut, values.values())) and all(isinstance(text, str) for text in (conflict.old, conflict.theirs)):
        # Long texts mostly begin alike, so their beginnings do not show what the colleague did.
        old, theirs = (with_plain_line_ends(field, text) for text in (conflict.old, conflict.theirs))
        values["their_hunks"] = hunks(old, theirs, SHOWN_HUNKS)
    sides = ", ".join(f"{side} {json.dumps(value, ensure_ascii=False)}" for side, value in values.items())
    author = None
    if access and draft.stored is not None and conflict.fields and field.name in conflict.fields.readable:
        author = author_of(access, draft.stored, conflict.fields, conflict.path, conflict.old, conflict.theirs)
    if author and author.change:
        values |= {"changed_by": author.username, "change": author.change}
        advice = _ALREADY_APPLIED if author.is_viewer else advice
    return Problem(conflict.path, f"Conflict: {_who(author)}: {sides}. Nothing was saved. {advice}", values)


def _who(author: Author | None) -> str:
    if author is None:
        return "someone else has changed this"
    name = "you" if author.is_viewer else quoted(author.username)
    at = (timezone.localtime(author.at) if timezone.is_aware(author.at) else author.at).isoformat(timespec="seconds")
    if author.change is None:
        return f"this has changed, and the admin's log last names {name} for it, at {at}"
    return f"{name} changed this at {at}, in change {author.change}"


def conflict_error(problems: list[Problem]) -> InputError:
    """Return the error for these conflicts. Once the call looks like a repeat, none of them may advise a resend."""
    if any(problem.message.endswith(_ALREADY_APPLIED) for problem in problems):
        problems = with_advice(problems, _ALREADY_APPLIED)
    return InputError(problems=problems)


def with_advice(problems: Iterable[Problem], advice: str) -> list[Problem]:
    """Return the problems with other advice in each conflict."""
    return [
        Problem(p.path, f"{p.message.rpartition(' Nothing was saved.')[0]} Nothing was saved. {advice}", p.data)
        if "theirs" in p.data
        else p
        for p in problems
    ]


def _note_as_seen(draft: Draft, conflicts: list[Conflict]) -> None:
    """After the rollback, and beside the drafted values: only a caller who has seen their value may replace it."""

    def note(changes: Changes) -> None:
        for conflict in conflicts:
            change: Change = changes
            for step in (conflict.path[0], "going", *conflict.path[2:]) if _is_removal(conflict) else conflict.path:
                change = change.get(step, {})
            change["seen"] = conflict.theirs

    note(draft.changes)
    if draft.handle is None or draft.written is None:
        return
    storage = HandleStorage(draft.user)
    with UnitOfWork().atomic():
        entry = storage.read([draft.handle], lock=True).get(draft.handle)
        if entry and (latest := Draft.load(draft.user, draft.handle, entry.data)):
            note(latest.changes)
            storage.replace({draft.handle: Entry(ENTITY_KIND, latest.dump())}, kinds=[ENTITY_KIND])
