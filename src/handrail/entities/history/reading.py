"""The history as one viewer may see it: only rows and fields that their own policy shows."""

import json
import uuid
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

from django.db import connections
from django.db.models import Model

from handrail.entities.access import access_to
from handrail.entities.changes import Changes
from handrail.entities.display import HIDDEN
from handrail.entities.exposures import exposures
from handrail.entities.history.former_fields import former_lines
from handrail.entities.history.table import data_of, digest, records
from handrail.entities.inlines import InlineLayout
from handrail.entities.references import id_of, key_of
from handrail.entities.reviews import Line, Section, section, without_past_values
from handrail.entities.rows import keyed
from handrail.entities.sheets import Sheet
from handrail.narrowing import hides_otherwise
from handrail.tools import Context


def edits_of_row(row: Model) -> Any:
    """Newest first."""
    edits = records("Edit").filter(row_digest=digest(row)).order_by("-pk")
    for edit in edits.iterator(chunk_size=100):
        if (data := json.loads(edit.data))["db"] == row._state.db:
            # Whatever came before a creation or a deletion happened to another row, which once had this key.
            if edit.verb == "delete" and not data.get("kept"):
                return
            yield edit
            if edit.verb == "add":
                return


def edits_of_change(change: str) -> list[Any]:
    """Oldest first; none for an unknown or malformed id."""
    try:
        return list(records("Edit").filter(change=uuid.UUID(change.strip())).order_by("pk"))
    except ValueError:
        return []


def sheets_of(ctx: Context, places: Sequence[tuple[str, str]], *, locked: bool = False) -> dict[tuple[str, str], Sheet]:
    """For each (type, id) whose row this user may see, an empty draft of it. One query for each type."""
    by_type = defaultdict(list)
    for label, row_id in dict.fromkeys(places):
        by_type[label].append(row_id)
    sheets: dict[tuple[str, str], Sheet] = {}
    for label, ids in sorted(by_type.items()):
        if label in exposures and (access := access_to(ctx, exposures[label].model)):
            keys = {row_id: key_of(access.model, row_id) for row_id in ids}
            rows = access.fetch([key for key in keys.values() if key is not None], locked=locked)
            sheets |= {(label, row_id): Sheet.apart(access, rows[key]) for row_id, key in keys.items() if key in rows}
    return sheets


def sheets_of_edits(ctx: Context, edits: Sequence[Any], *, locked: bool = False) -> list[Sheet | None]:
    """For each edit its row, unless that is hidden or gone. A row that merely has the same id will not do."""
    sheets = sheets_of(ctx, [(edit.type, edit.row_id) for edit in edits], locked=locked)
    later = records("Edit").filter(
        row_digest__in={edit.row_digest for edit in edits},
        verb__in=["add", "delete"],
        pk__gte=min((edit.pk for edit in edits), default=0),
    )
    starts = {}
    for turn in later.order_by("pk"):
        if not (data := json.loads(turn.data)).get("kept"):
            starts[turn.row_digest, data["db"]] = turn.pk + (turn.verb == "delete")
    found = []
    for edit in edits:
        sheet, alias = sheets.get((edit.type, edit.row_id)), json.loads(edit.data)["db"]
        is_its_row = sheet and sheet.draft.alias == alias and edit.pk >= starts.get((edit.row_digest, alias), 0)
        found.append(sheet if is_its_row else None)
    return found


def visible_edits(ctx: Context, edits: Sequence[Any]) -> list[tuple[Any, Section]]:
    """The edits that this user may see, each with its diff."""
    pairs = list(zip(edits, sheets_of_edits(ctx, edits), strict=True))
    hidden = _existing([edit for edit, sheet in pairs if sheet is None and edit.user_id != ctx.user.pk])
    found = [(edit, section_of_edit(ctx, edit, sheet)) for edit, sheet in pairs if edit.pk not in hidden]
    return [(edit, shown) for edit, shown in found if shown is not None]


def _existing(edits: Sequence[Any]) -> set[int]:
    """The keys of those edits whose rows are still there."""
    groups = defaultdict(list)
    for edit in edits:
        groups[edit.type, json.loads(edit.data)["db"]].append(edit)
    existing = set()
    for (label, alias), group in groups.items():
        if label in exposures and alias in connections:
            model = exposures[label].model
            keys = [key for edit in group if (key := key_of(model, edit.row_id)) is not None]
            rows = model._base_manager.using(alias).filter(keyed(model, keys))
            ids = {id_of(model, key) for key in rows.values_list("pk", flat=True)}
            existing |= {edit.pk for edit in group if edit.row_id in ids}
    return existing


def without_unseen_rows(sheet: Sheet, changes: Changes) -> Changes:
    """Where an inline hides some rows from this user, one that is gone or yet to come may be such a row."""
    kept = dict(changes)
    for name, change in changes.items():
        if "change" in change and (inline := sheet.inlines.get(name)) and _hides_rows(inline):
            added = dict(zip(change.get("keys", ()), change["add"], strict=False))
            keys = [key for key in added if key in inline.rows]
            kept[name] = change | {"keys": keys, "add": [added[key] for key in keys]}
            for side in ("change", "removed"):
                kept[name][side] = {key: row for key, row in change.get(side, {}).items() if key in inline.rows}
    return kept


def _hides_rows(inline: InlineLayout) -> bool:
    """Whether its query has any condition beyond the link to the parent, which for a generic one is two."""
    query = getattr(inline.formset.get_queryset(), "query", None)
    links = 1 + hasattr(inline.formset, "ct_field")
    return query is None or hides_otherwise(query) or len(query.where.children) > links


def section_of_edit(ctx: Context, edit: Any, sheet: Sheet | None) -> Section | None:
    data = data_of(edit)
    may_know = edit.user_id == ctx.user.pk or getattr(ctx.user, "is_superuser", False)
    if sheet is None:
        # No policy can be asked about a row that is gone, so only its name is shown, and to few.
        return Section(edit.verb, edit.type, None, data["label"], [], data.get("action", "")) if may_know else None
    changes = data.get("changes", {})
    changes = changes if edit.user_id == ctx.user.pk else without_unseen_rows(sheet, changes)
    shown = section(sheet, edit.verb, _masked(sheet, changes), data.get("action", ""))
    lines = [line for line in map(_without_hidden_members, shown.lines) if line.old or line.new or not line.is_members]
    lines += former_lines(sheet, changes) if may_know else ()
    return without_past_values(sheet, replace(shown, lines=lines)) if lines or edit.verb != "change" else None


def _masked(sheet: Sheet, changes: Changes) -> Changes:
    """A form that masks a value shows the input while it is empty, so the record may hold what was typed there."""

    def mask(row: Changes, names: Collection[str]) -> Changes:
        return {name: {"secret": True} if name in names else change for name, change in row.items()}

    masked = mask(changes, sheet.layout.restated)
    for name, change in changes.items():
        if "change" in change and name in sheet.inlines:
            layout = sheet.inlines[name].any_row
            names = layout.columns.keys() - layout.readable.keys()
            masked[name] = change | {"add": [mask(row, names) for row in change["add"]]}
            for side in ("change", "removed"):
                masked[name][side] = {key: mask(row, names) for key, row in change.get(side, {}).items()}
    return masked


def _without_hidden_members(line: Line) -> Line:
    if not line.is_members:
        return line
    old, new = ([member for member in side if member != HIDDEN] for side in (line.old, line.new))
    return replace(line, old=old, new=new)
