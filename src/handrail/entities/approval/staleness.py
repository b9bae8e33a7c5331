"""A proposal is stale once its rows have changed in a way that keeps it from being approved."""

from collections.abc import Iterator, Sequence
from typing import Any

from django.db.models import Model
from django.utils.text import Truncator, capfirst
from django.utils.translation import gettext

from handrail.entities.display.diff_lines import DiffLine
from handrail.entities.display.values import shown
from handrail.entities.drafts.bound import BoundDraft
from handrail.entities.drafts.changes import Changes, InlineChange, ValueChange
from handrail.entities.drafts.conflicts import Conflict, conflicts_of
from handrail.entities.drafts.formats import ProposedWrite, read_draft
from handrail.entities.drafts.seals import KEY_IS_GONE, is_key_gone
from handrail.entities.drafts.states import changed_rows, is_in_state
from handrail.entities.fields.registry import adapter_of
from handrail.entities.policies.inline_access import InlineAccess
from handrail.entities.writes.actions import allowed_action, attributes_of
from handrail.entities.writes.cascades import Cascade, removals, touched_by
from handrail.entities.writes.delete import cascade
from handrail.handles.storage import HandleStorage
from handrail.tools import AccessError, InputError

ADVICE = "Reject this proposal, so that it can be made again from the row as it is now."
SHOWN_CHARS = 80


class Changed(InputError):
    """A row that a write depends on is no longer as it was."""


def stale_reasons(write: ProposedWrite, bound_drafts: Sequence[BoundDraft], *, is_trusted: bool) -> list[list[str]]:
    """Return, for each of a write's rows, what has happened to it since, in a person's words.

    A delete and an action depend on fields that may be hidden, so only a viewer who ``is_trusted`` is told of those.
    """
    if write.follows:
        return [[] for _ in bound_drafts]
    reasons = [list(_changed_fields(bound, write)) for bound in bound_drafts]
    if is_trusted and bound_drafts and not any(reasons):
        try:
            require_as_proposed(bound_drafts, write)
        except AccessError:
            pass
        except Changed:
            text = gettext("It, or something that goes with it, has changed since this was proposed.")
            rows = [bound.draft.instance for bound in bound_drafts]
            changed = changed_rows(write.seen, write.former_names, rows)
            return [[text] if row in changed else [] for row in rows]
        except InputError as error:
            return [[error.problems[0].message], *reasons[1:]]
    return reasons


def added_since(proposal: Any, writes: Sequence[ProposedWrite]) -> set[str]:
    """Return the handles of the drafts whose new row another proposal has added meanwhile."""
    handles = [write.handle for write in writes if write.verb == "add" and write.handle]
    entries = HandleStorage(proposal.user).read(handles) if handles and proposal.user else {}
    return {handle for handle, entry in entries.items() if read_draft(entry.data).id is not None}


def _changed_fields(bound: BoundDraft, write: ProposedWrite) -> Iterator[str]:
    if write.verb != "change":
        return
    bound.draft.changes = write.changes
    inlines = bound.inlines if InlineChange.among(write.changes) else {}
    for conflict in conflicts_of(bound.draft, bound.access.fields_like(bound.draft.stored), inlines):
        if conflict.fields and conflict.field.name in conflict.fields.readable and not conflict.is_unknown:
            yield _in_words(bound, conflict)


def _in_words(bound: BoundDraft, conflict: Conflict) -> str:
    field, label = conflict.field, capfirst(str(conflict.field.verbose_name))
    assert conflict.fields is not None
    if len(conflict.path) > 1:
        label = f"{capfirst(str(field.model._meta.verbose_name))} {conflict.path[2]}, {label}"
    now = DiffLine(
        field.name, label, None, shown(bound.access, conflict.fields, field.name, conflict.theirs), column=field
    )
    text = now.texts[1]
    if parts := conflict.parts(conflict.theirs):
        label, text = f"{label}: {parts[0].label}", parts[0].new or ""
    facts = {"field": label, "value": Truncator(text).chars(SHOWN_CHARS)}
    return gettext("%(field)s has changed since this was proposed. It is now “%(value)s”.") % facts


def require_as_proposed(bound_drafts: Sequence[BoundDraft], write: ProposedWrite) -> list[Model]:
    """Fail if what a save's own conflict check cannot see has changed. Return the rows that the write deletes."""
    bound, cascades = bound_drafts[0], list[Cascade]()
    if write.verb == "action":
        rows = [each.draft.instance for each in bound_drafts]
        allowed_action(bound.access, write.action, rows)
        _require_state(write, rows, [], "runs on")
        if any(attributes_of(row, then) != then for row, then in zip(rows, write.attributes, strict=False)):
            raise Changed(f"Conflict: a row that this runs on has changed since it was proposed. {ADVICE}")
    elif cascades := cascades_of(bound, write):
        _require_state(write, *touched_by(cascades), "deletes")
    for name, ids in write.siblings.items():
        if (inline := bound.inlines.get(name)) and _has_gained(
            inline, ids, InlineChange.among(write.changes)[name].add
        ):
            raise Changed(f"Conflict: a row that this adds has been added already. {ADVICE}", path=name)
    return deleted_by(cascades)


def _require_state(write: ProposedWrite, rows: list[Model], altered: list[Model], what: str) -> None:
    if is_in_state(write.seen, write.former_names, rows, altered):
        return
    changed = f"a row that this {what} has changed since it was proposed"
    if is_key_gone(write.key):
        raise InputError(f"There is no telling whether {changed}: {KEY_IS_GONE}. {ADVICE}")
    # Release 0.1 did not store which key it used.
    otherwise = "" if write.key else f", or else {KEY_IS_GONE}"
    raise Changed(f"Conflict: {changed}{otherwise}. {ADVICE}")


def cascades_of(bound: BoundDraft, write: ProposedWrite) -> list[Cascade]:
    return [cascade(bound)] if write.verb == "delete" else [found for _, found in removals(bound, write.changes)]


def deleted_by(cascades: list[Cascade]) -> list[Model]:
    return [row for found in cascades for rows in found.deleted.values() for row in rows]


def _has_gained(inline: InlineAccess, earlier: list[str], additions: list[Changes]) -> bool:
    """Return whether an earlier proposal from the same draft has added one of these rows."""
    columns = {name: field for name, field in inline.any_row.columns.items() if not field.many_to_many}
    return any(
        all(
            adapter_of(columns[name]).is_unedited(change.new, adapter_of(columns[name]).read(inline.rows[key]))
            for name, change in ValueChange.among(addition).items()
            if name in columns and not change.upload
        )
        for key in inline.rows.keys() - {*earlier}
        for addition in additions
    )
