"""This module tells which edits stand undone. An undo counts only until it is itself undone."""

import uuid
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import Any, TypeAlias

from handrail.entities.drafts.formats import data_of
from handrail.entities.drafts.tables import records

Undos: TypeAlias = dict[tuple[uuid.UUID, str], list[uuid.UUID]]
"""For a change and a row's digest, the change of each edit that has undone it there, oldest first."""


def undos_of(changes: Collection[uuid.UUID], *, row: str = "", ignoring: Collection[uuid.UUID] = ()) -> Undos:
    """Return the undos of these changes that still stand, as if the changes in ``ignoring`` had not been made."""
    history = records("Edit").filter(row_digest=row) if row else records("Edit")
    found: dict[int, Any] = {}
    asked, wanted = set[uuid.UUID](), set(changes)
    while wanted:
        edits = history.filter(undoes__in=wanted).values_list("pk", "change", "undoes", "row_digest")
        asked |= wanted
        found |= {pk: rest for pk, *rest in edits if rest[0] not in ignoring}
        wanted = {change for change, _, _ in found.values()} - asked
    undos: Undos = defaultdict(list)
    for _, (change, undoes, digest) in sorted(found.items(), reverse=True):
        if (change, digest) not in undos:
            undos[undoes, digest].append(change)
    return {key: undoing[::-1] for key, undoing in undos.items()}


def not_undone(edits: Sequence[Any], undos: Undos) -> list[Any]:
    """Return the edits that are left. A row that one change wrote twice is undone once it has two undos."""
    own = defaultdict(list)
    for edit in edits:
        own[edit.change, edit.row_digest].append(edit)
    done = {key for key in own.keys() & undos.keys() if len(undos[key]) >= len(list(needing_undo(own[key])))}
    return [edit for edit in edits if (edit.change, edit.row_digest) not in done]


def needing_undo(edits: Iterable[Any]) -> Iterable[Any]:
    """Leave out what hooks did, which an undo may leave to them, and the rows that an action did not alter."""
    return (edit for edit in edits if not (data := data_of(edit)).by_site and (data.changes or edit.verb != "action"))
