"""Finding where a colleague has changed what a draft also changes."""

import json
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple

from django.db.models import Model
from django.utils import timezone

from handrail.entities.access import access_to
from handrail.entities.authors import Author, author_of
from handrail.entities.changes import Change, Changes, held_by, member_ids, with_delta
from handrail.entities.cuts import is_cut
from handrail.entities.display import plain, shown
from handrail.entities.drafts import Draft
from handrail.entities.history.seals import KEY_IS_GONE, is_key_gone, sealers
from handrail.entities.hunks import hunks
from handrail.entities.inlines import InlineLayout
from handrail.entities.layouts import Layout, model_fields
from handrail.entities.secrets import masked, secret_columns
from handrail.entities.values import Field, is_unedited, read, with_plain_line_ends
from handrail.entities.workspace import ENTITY_KIND
from handrail.handles.shelf import Entry, Shelf
from handrail.tools import Context, InputError, Problem
from handrail.tools.wording import quoted
from handrail.tools.work import Work

SHOWN_TEXT = 300
SHOWN_HUNKS = 3
_ALREADY_APPLIED = (
    "This call has probably been applied already, so do not repeat it. entity_history shows what that change did, "
    "and entity_discard drops what a draft still holds."
)
_TO_REMOVE = (
    'Ours removes the row. To remove it all the same, send it in "remove" again and save. To keep it, drop this '
    "inline's changes with entity_discard."
)


class Conflict(NamedTuple):
    path: tuple[str, ...]
    """The field, or for a row of an inline: its name, ``"change"`` or ``"remove"``, the row's id and the field."""
    field: Field
    old: Any
    theirs: Any
    ours: Any
    layout: Layout | None
    is_unknown: bool = False
    """Whether there is no telling if the value has changed, since the key of its seal is gone."""


def seals_of(name: str, stored: Model) -> list[str]:
    """Return the fingerprints that stand in for a stored value that the user is not shown. Store the first."""
    field = stored._meta.get_field(name)
    return [sealer.fingerprint(sealer.form(field, read(field, stored))) for sealer in sealers()]


def conflicts_in(
    changes: Changes, stored: Model, layout: Layout | None, path: tuple[str, ...] = ()
) -> Iterator[Conflict]:
    fields = model_fields(type(stored))
    for name, change in changes.items():
        field = fields.get(name)
        if field is not None and "seal" in change and change["seal"] not in (now := seals_of(name, stored)):
            is_unknown = is_key_gone(change.get("key"))
            yield Conflict((*path, name), field, change["seal"], now[0], change["new"], layout, is_unknown)
        if field is None or "old" not in change:
            continue
        if field.many_to_many:
            theirs, ours = member_ids(field, stored), sorted(with_delta(change["old"], change))
            clash = theirs not in (change["old"], ours)
        else:
            theirs, ours = read(field, stored), change["new"]
            is_ours = "upload" not in change and is_unedited(field, ours, theirs)
            clash = not is_ours and not is_unedited(field, change["old"], theirs)
        if clash:
            yield Conflict((*path, name), field, change["old"], theirs, ours, layout)


def removal_conflicts(inline: InlineLayout, change: Change) -> Iterator[Conflict]:
    """What a colleague has written to rows since their removal was drafted. It would go with them unseen."""
    for row_id, before in change.get("going", {}).items():
        if row_id not in change["remove"] or row_id not in inline.rows:
            continue
        layout = inline.any_row
        for name, theirs in held_by(layout, inline.rows[row_id]).items():
            field = layout.readable[name]
            if name in before and not is_unedited(field, before[name]["old"], theirs):
                ours: Any = [] if field.many_to_many else None
                yield Conflict((inline.name, "remove", row_id, name), field, before[name]["old"], theirs, ours, layout)


def conflicts_of(draft: Draft, layout: Layout | None, inlines: Mapping[str, InlineLayout]) -> Iterator[Conflict]:
    """Yield the conflicts in a draft's own fields and in its inlines' rows."""
    if draft.stored is None:
        return
    yield from conflicts_in(draft.changes, draft.stored, layout)
    for name, inline in inlines.items():
        for row_id, changes in draft.changes.get(name, {}).get("change", {}).items():
            if row_id in inline.rows:
                yield from conflicts_in(changes, inline.rows[row_id], inline.row(row_id), (name, "change", row_id))
        yield from removal_conflicts(inline, draft.changes.get(name, {}))


def refuse_conflicts(
    ctx: Context, draft: Draft, layout: Layout | None = None, inlines: Mapping[str, InlineLayout] | None = None
) -> None:
    """Fail with old, theirs and ours for each field. The draft stays, and setting a field again then settles it."""
    if found := list(conflicts_of(draft, layout, inlines or {})):
        ctx.work.afterwards(partial(_note_as_seen, draft, found))
        advice = (
            "To replace theirs, set the field's whole value again and save. To keep or build on theirs, first drop "
            "ours with entity_discard."
            if layout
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
    if access and conflict.layout and field.name in conflict.layout.readable:
        values = {side: shown(access, conflict.layout, field.name, v, SHOWN_TEXT) for side, v in values.items()}
    elif access or field.name in secret_columns(draft.model):
        values = dict.fromkeys(values, "(hidden)")
    else:
        values = {side: plain(field, masked(value), SHOWN_TEXT) for side, value in values.items()}
    if any(map(is_cut, values.values())) and all(isinstance(text, str) for text in (conflict.old, conflict.theirs)):
        # Long texts mostly begin alike, so their beginnings do not show what the colleague did.
        old, theirs = (with_plain_line_ends(field, text) for text in (conflict.old, conflict.theirs))
        values["their_hunks"] = hunks(old, theirs, SHOWN_HUNKS)
    sides = ", ".join(f"{side} {json.dumps(value, ensure_ascii=False)}" for side, value in values.items())
    author = None
    if access and draft.stored is not None and conflict.layout and field.name in conflict.layout.readable:
        author = author_of(access, draft.stored, conflict.layout, conflict.path, conflict.old, conflict.theirs)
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
    shelf = Shelf(draft.user)
    with Work().atomic():
        entry = shelf.read([draft.handle], lock=True).get(draft.handle)
        if entry and (latest := Draft.load(draft.user, draft.handle, entry.data)):
            note(latest.changes)
            shelf.replace({draft.handle: Entry(ENTITY_KIND, latest.dump())}, kinds=[ENTITY_KIND])
