"""The history as one viewer may see it: only rows and fields that their own policy shows."""

import json
import uuid
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from django.db.models import Model

from handrail.entities.access import access_to
from handrail.entities.display import HIDDEN
from handrail.entities.exposures import exposures
from handrail.entities.history.table import digest, records
from handrail.entities.references import key_of
from handrail.entities.reviews import Line, Section, section
from handrail.entities.sheets import Sheet
from handrail.tools import Context


def edits_of_row(row: Model) -> Any:
    """Newest first."""
    edits = records("Edit").filter(row_digest=digest(row)).order_by("-pk")
    for edit in edits.iterator(chunk_size=100):
        if json.loads(edit.data)["db"] == row._state.db:
            yield edit
            # Whatever came before its creation happened to another row, which once had this key.
            if edit.verb == "add" and not edit.undoes:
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
    sheets = {}
    for label, ids in sorted(by_type.items()):
        if label in exposures and (access := access_to(ctx, exposures[label].model)):
            keys = {row_id: key_of(access.model, row_id) for row_id in ids}
            rows = access.fetch([key for key in keys.values() if key is not None], locked=locked)
            sheets |= {(label, row_id): Sheet.apart(access, rows[key]) for row_id, key in keys.items() if key in rows}
    return sheets


def visible_edits(ctx: Context, edits: Sequence[Any]) -> list[tuple[Any, Section]]:
    """The edits that this user may see, each with its diff."""
    sheets = sheets_of(ctx, [(edit.type, edit.row_id) for edit in edits])
    found = [(edit, section_of_edit(ctx, edit, sheets.get((edit.type, edit.row_id)))) for edit in edits]
    return [(edit, shown) for edit, shown in found if shown is not None]


def section_of_edit(ctx: Context, edit: Any, sheet: Sheet | None) -> Section | None:
    data = json.loads(edit.data)
    if sheet is None:
        # No policy can be asked about a row that is gone, so only its name is shown, and to few.
        may_know = edit.user_id == ctx.user.pk or getattr(ctx.user, "is_superuser", False)
        return Section(edit.verb, edit.type, None, edit.label, [], data.get("action", "")) if may_know else None
    shown = section(sheet, edit.verb, data.get("changes", {}), data.get("action", ""))
    lines = [line for line in map(_without_hidden_members, shown.lines) if line.old or line.new or not line.is_members]
    return replace(shown, lines=lines) if lines or edit.verb != "change" else None


def _without_hidden_members(line: Line) -> Line:
    if not line.is_members:
        return line
    old, new = ([member for member in side if member != HIDDEN] for side in (line.old, line.new))
    return replace(line, old=old, new=new)
