"""This module lists whole changes as one viewer may see them. Its queries do not grow with their rows."""

import uuid
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from django.db.models import Exists, OuterRef, QuerySet

from handrail.db.querysets import keyed
from handrail.entities.display.diff_lines import RowDiff
from handrail.entities.drafts.tables import records
from handrail.entities.fields.rows import id_of, key_of
from handrail.entities.history.reading import visible_edits
from handrail.entities.history.undone import Undos, needing_undo, not_undone, undos_of
from handrail.entities.policies.access import Access
from handrail.entities.policies.faults import unless_broken
from handrail.entities.policies.lookups import access_for
from handrail.entities.writes.restore import edits_every_row
from handrail.tools import Context

SHOWN_ROWS = 3
SEARCHED_ROWS = 200
"""How far to look for an edit that shows anything, in a change whose first ones set only hidden fields."""
_COLUMNS = ("pk", "change", "type", "row_id", "row_digest", "verb", "user_id", "approver")


@dataclass
class Listed:
    """A change, as far as the viewer may know of it."""

    entries: list[Any]
    """A few columns of each edit, oldest first."""
    shown: list[tuple[Any, RowDiff]] = field(default_factory=list)
    """The first edits, whose diffs only name the fields."""
    undone_by: list[uuid.UUID] = field(default_factory=list)
    """The changes that have undone some of it, and are not undone themselves."""
    left: set[str] = field(default_factory=set)
    """The digests of the rows that are not undone."""

    @property
    def record(self) -> Any:
        return self.shown[0][0]

    @property
    def count(self) -> int:
        return len({entry.row_digest for entry in self.entries})

    @property
    def is_undone(self) -> bool:
        return bool(self.undone_by) and not self.left


def first_edits(edits: QuerySet[Any]) -> QuerySet[Any]:
    """Return the key and the change of the first of these edits in each change, newest first."""
    earlier = edits.filter(change=OuterRef("change"), pk__lt=OuterRef("pk"))
    return edits.filter(~Exists(earlier)).order_by("-pk").values_list("pk", "change")


def listed(ctx: Context, changes: Sequence[uuid.UUID], *, row: str = "", with_hidden: bool = False) -> list[Listed]:
    """Return those of the changes that the user may see. With ``row``, a digest, only its edits are shown.

    ``with_hidden`` keeps a change of the user's own whose rows have all left their sight.
    """
    seen, hidden = _entries(ctx, changes)
    found = {c: Listed(own) for c in changes if (own := seen.get(c) or (hidden.get(c) if with_hidden else None))}
    for part in (slice(SHOWN_ROWS), slice(SHOWN_ROWS, SEARCHED_ROWS)):
        wanted = [
            [e.pk for e in each.entries if row in ("", e.row_digest)] for each in found.values() if not each.shown
        ]
        edits = records("Edit").filter(pk__in=[pk for keys in wanted for pk in keys[part]]).order_by("pk")
        for edit, diff in visible_edits(ctx, list(edits), brief=True):
            if len(shown := found[edit.change].shown) < SHOWN_ROWS:
                shown.append((edit, diff))
    found = {change: each for change, each in found.items() if each.shown}
    _note_undos(found, undos_of(found))
    return list(found.values())


def _entries(ctx: Context, changes: Collection[uuid.UUID]) -> tuple[dict[Any, list[Any]], dict[Any, list[Any]]]:
    """Return each change's edits of rows that the user may know of, and their own edits of hidden rows."""
    entries = list(records("Edit").filter(change__in=changes).order_by("pk").values_list(*_COLUMNS, named=True))
    ids = defaultdict(set)
    for entry in entries:
        ids[entry.type].add(entry.row_id)
    rows = {label: _rows_of_type(ctx, label, own) for label, own in ids.items()}
    user, name = ctx.user, ctx.user.get_username()
    seen, hidden = defaultdict(list), defaultdict(list)
    for entry in entries:
        visible, gone, knows_deletes = rows[entry.type]
        is_own = entry.user_id == user.pk
        is_known_delete = entry.verb == "delete" and (knows_deletes or entry.approver == name)
        may_know = is_own or is_known_delete or getattr(user, "is_superuser", False)
        if entry.row_id in visible or (may_know and entry.row_id in gone):
            seen[entry.change].append(entry)
        elif is_own:
            hidden[entry.change].append(entry)
    return seen, hidden


def _rows_of_type(ctx: Context, label: str, ids: set[str]) -> tuple[set[str], set[str], bool]:
    """Return the ids that the user may see, those that are gone, and whether they may know of anyone's deletes."""
    if (access := access_for(ctx, label)) is None:
        return set(), ids, False
    return unless_broken(ctx, access.model, partial(_ask_policy, access, ids), (set[str](), set[str](), False))


def _ask_policy(access: Access, ids: set[str]) -> tuple[set[str], set[str], bool]:
    model, rows = access.model, access.rows()

    def among(rows: QuerySet[Any], ids: set[str]) -> set[str]:
        keys = [key for row_id in ids if (key := key_of(model, row_id)) is not None]
        if rows is not everything and not (access.can("view") and access.views_all):
            return {id_of(model, key) for key in access.fetch(keys)}
        found = rows.prefetch_related(None).filter(keyed(model, keys)).order_by().values_list("pk", flat=True)
        return {id_of(model, key) for key in found}

    everything = model._base_manager.using(rows.db)
    others = ids - (visible := among(rows, ids))
    return visible, others - among(everything, others), bool(others) and edits_every_row(access)


def _note_undos(found: dict[uuid.UUID, Listed], undos: Undos) -> None:
    unsure = []
    for change, each in found.items():
        each.left = {entry.row_digest for entry in each.entries}
        each.undone_by = [*dict.fromkeys(by for e in each.entries for by in undos.get((change, e.row_digest), ()))]
        if each.undone_by:
            if len(each.left) == len(each.entries) and all((change, row) in undos for row in each.left):
                each.left = set()
            else:
                unsure.append(change)
    left = defaultdict(set)
    for edit in needing_undo(not_undone(list(records("Edit").filter(change__in=unsure)), undos)):
        left[edit.change].add(edit.row_digest)
    for change in unsure:
        found[change].left &= left[change]
