"""A blocker is a step that keeps an undo from being whole. This module reports them, and names no hidden row."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from handrail.entities.drafts.formats import data_of
from handrail.entities.drafts.labels import labels_of
from handrail.entities.history.reading import drafts_of_edits, existing
from handrail.entities.writes.restore import may_know_of
from handrail.tools import AccessError, CallError, Context, InputError, Problem

FEW = 3
"""Up to this many blockers are reported with the values that are in conflict."""
_NOTHING = "Nothing was undone."
_OFFER = " To undo the rest and leave these as they are, repeat the call with skip_conflicts."
_UNSURE = " The site's own code, which has not run yet, may clear this."


@dataclass(frozen=True, slots=True)
class Blocker:
    """The edit of a step that failed. One that failed in a rehearsal may pass with the site's hooks."""

    edit: Any
    error: InputError | AccessError
    is_certain: bool

    @property
    def why(self) -> str:
        """Return the reason in a few words."""
        problems = self.error.problems if isinstance(self.error, InputError) else [Problem((), self.error.message)]
        texts = (f"{p.location} has been edited since." if "theirs" in p.data else str(p) for p in problems)
        return " ".join(texts) + ("" if self.is_certain else _UNSURE)


def described(ctx: Context, blockers: Sequence[Blocker]) -> list[dict[str, str]]:
    """Return each blocking row once. The hidden rows of a change share one entry, which does not count them."""
    entries: dict[object, dict[str, str]] = {}
    for blocker, naming in _named(ctx, blockers):
        entry = naming | {"change": str(blocker.edit.change), "why": blocker.why}
        entries.setdefault((naming.get("ref", entry["change"]), blocker.why), entry)
    return list(entries.values())


def refusal(ctx: Context, blockers: Sequence[Blocker], *, has_rest: bool) -> CallError:
    """Return the error of an undo that was to be whole."""
    heading, problems = _NOTHING + (_OFFER if has_rest else ""), dict[str, Problem]()
    for blocker, naming in _named(ctx, blockers):
        where, error = naming.get("ref", f"change {blocker.edit.change}"), blocker.error
        is_whole = len(blockers) <= FEW and isinstance(error, InputError)
        for each in error.problems if is_whole and isinstance(error, InputError) else [Problem((), blocker.why)]:
            problem = Problem(each.path, f"In {where}: {each.message}", each.data)
            problems.setdefault(str(problem), problem)
    if all(isinstance(blocker.error, AccessError) for blocker in blockers):
        return AccessError("\n".join([heading, *problems]))
    return InputError(heading, problems=problems.values())


def _named(ctx: Context, blockers: Sequence[Blocker]) -> Iterator[tuple[Blocker, dict[str, str]]]:
    """Yield each blocker with its row's reference and label, if the user may know them."""
    edits = [blocker.edit for blocker in blockers]
    rows = {edit: bound.draft.instance for edit, bound in zip(edits, drafts_of_edits(ctx, edits), strict=True) if bound}
    labels = dict(zip(rows, labels_of(ctx, list(rows.values())), strict=True))
    hidden = existing([edit for edit in edits if edit not in rows])
    for edit in edits:
        if edit not in rows and edit.pk not in hidden and may_know_of(ctx, edit) and not data_of(edit).is_unseen:
            labels[edit] = data_of(edit).label
    for blocker in blockers:
        edit = blocker.edit
        yield blocker, {"ref": f"{edit.type}:{edit.row_id}", "label": labels[edit]} if edit in labels else {}
