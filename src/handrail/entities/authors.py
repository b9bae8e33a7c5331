"""Finding out who made the change that a write conflicts with."""

import json
from dataclasses import dataclass
from datetime import datetime
from itertools import islice
from typing import Any

from django.db.models import Model
from django.utils import translation

from handrail.entities.access import Access
from handrail.entities.admin_policy import AdminPolicy
from handrail.entities.changes import Change
from handrail.entities.history.table import data_of
from handrail.entities.layouts import Layout
from handrail.entities.values import Field, same

SEARCHED_ENTRIES = 50


@dataclass(frozen=True, slots=True)
class Author:
    """Who changed a field. Only an entry of Handrail's history has a ``change``; the admin's log has none."""

    username: str
    at: datetime
    is_viewer: bool
    change: str | None = None


def author_of(access: Access, row: Model, layout: Layout, path: tuple[str, ...], old: Any, now: Any) -> Author | None:
    """Return who changed a readable field from ``old`` to ``now``, if history or the admin's log knows.

    If the viewer made one of several changes in between, that one is returned, since they may be repeating it.
    """
    # The history is shown with the modules that report conflicts, so it cannot be imported before them.
    from handrail.entities.history.reading import edits_of_row

    field, user = layout.readable[path[-1]], access.ctx.user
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
    return _from_admin_log(access, row, layout, path[0], newest) if len(path) == 1 else None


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


def _from_admin_log(access: Access, row: Model, layout: Layout, name: str, edit: Any) -> Author | None:
    """Return the last person whom the row's History page names for this field, after ``edit``."""
    from django.contrib.admin.models import LogEntry
    from django.contrib.admin.options import get_content_type_for_model

    if not isinstance(access.policy, AdminPolicy) or name not in layout.form.fields:
        return None
    with translation.override(None):  # The log has untranslated labels.
        label = str(layout.form.fields[name].label or name)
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
