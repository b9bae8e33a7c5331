"""The history as one viewer may see it: only rows and fields that their own policy shows."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from django.db import connections
from django.db.models import Model
from django.utils.text import capfirst

from handrail.db.querysets import may_exclude_rows_without_where
from handrail.entities.display.diff_lines import DiffLine, RowDiff
from handrail.entities.display.diffs import section, without_past_values
from handrail.entities.display.values import HIDDEN
from handrail.entities.drafts.bound import BoundDraft
from handrail.entities.drafts.changes import Changes, InlineChange, SecretChange
from handrail.entities.drafts.formats import data_of
from handrail.entities.drafts.labels import labels_of
from handrail.entities.drafts.tables import records
from handrail.entities.fields.registry import model_fields
from handrail.entities.fields.rows import ids_among, key_of, reference_to
from handrail.entities.fields.secrets import is_secret_name, masked
from handrail.entities.history.renames import REMOVED
from handrail.entities.policies.exposures import exposures
from handrail.entities.policies.faults import unless_broken
from handrail.entities.policies.inline_access import InlineAccess
from handrail.entities.policies.lookups import access_for
from handrail.entities.writes.restore import may_know_of
from handrail.tools import Context


def drafts_of_rows(
    ctx: Context, places: Sequence[tuple[str, str]], *, locked: bool = False
) -> dict[tuple[str, str], BoundDraft]:
    """Return an empty draft for each (type, id) whose row this user may see."""
    by_type = defaultdict(list)
    for label, row_id in dict.fromkeys(places):
        by_type[label].append(row_id)
    bound_drafts: dict[tuple[str, str], BoundDraft] = {}
    for label, ids in sorted(by_type.items()):
        if access := access_for(ctx, label):
            keys = {row_id: key_of(access.model, row_id) for row_id in ids}
            rows = access.fetch([key for key in keys.values() if key is not None], locked=locked)
            bound_drafts |= {
                (label, row_id): BoundDraft.apart(access, rows[key]) for row_id, key in keys.items() if key in rows
            }
    return bound_drafts


def drafts_of_edits(
    ctx: Context, edits: Sequence[Any], *, locked: bool = False, are_newest: bool = False
) -> list[BoundDraft | None]:
    """Return each edit's row, or ``None`` if it is hidden, gone, or replaced by another with its id.

    ``are_newest`` says that this call has just written the edits, in this order, so the history has no later ones.
    """
    bound_drafts = drafts_of_rows(ctx, [(edit.type, edit.row_id) for edit in edits], locked=locked)
    found = []
    for edit, is_earlier in zip(edits, of_earlier_rows(edits, are_newest=are_newest), strict=True):
        bound = bound_drafts.get((edit.type, edit.row_id))
        found.append(bound if bound and not is_earlier and bound.draft.alias == data_of(edit).db else None)
    return found


def of_earlier_rows(edits: Sequence[Any], *, are_newest: bool = False, before: int | None = None) -> list[bool]:
    """Return, for each edit, whether the history has since deleted its row or given its id to another.

    With ``before``, an edit's key, the history is read only up to that edit.
    """
    # Not every database gives a new edit's key back, and only the order matters.
    numbered = list(enumerate(edits)) if are_newest else [(edit.pk, edit) for edit in edits]
    starts: dict[Any, int] = {}
    before_deletes: dict[Any, int] = {}
    for number, event in numbered if are_newest else _adds_and_deletes_since(edits):
        if before is not None and number >= before:
            break
        if event.verb not in ("add", "delete") or (data := data_of(event)).kept:
            continue
        row = event.row_digest, data.db
        if event.verb == "delete":
            before_deletes[row, event.change], starts[row] = starts.get(row, 0), number + 1
        else:
            # A row that has been brought back has its earlier history again.
            starts[row] = before_deletes.get((row, event.undoes), number) if data.restored else number
    return [bool(starts) and number < starts.get((edit.row_digest, data_of(edit).db), 0) for number, edit in numbered]


def _adds_and_deletes_since(edits: Sequence[Any]) -> list[tuple[int, Any]]:
    """Return the key and the entry of each add or delete of these edits' rows, from the first edit on."""
    later = records("Edit").filter(
        row_digest__in={edit.row_digest for edit in edits},
        verb__in=["add", "delete"],
        pk__gte=min((edit.pk for edit in edits), default=0),
    )
    return [(event.pk, event) for event in later.order_by("pk")]


def visible_edits(ctx: Context, edits: Sequence[Any], *, brief: bool = False) -> list[tuple[Any, RowDiff]]:
    """Return the edits that this user may see, each with its diff. A type whose policy fails is left out.

    A ``brief`` diff may lack the values, which spares each row its own form.
    """
    diffs: dict[Any, RowDiff | None] = {}
    nothing: dict[Any, RowDiff | None] = {}
    for label in {edit.type for edit in edits}:
        ask = partial(_diffs, ctx, [edit for edit in edits if edit.type == label], brief=brief)
        diffs |= unless_broken(ctx, exposures[label].model, ask, nothing) if label in exposures else ask()
    return [(edit, shown) for edit in edits if (shown := diffs.get(edit))]


def _diffs(ctx: Context, edits: Sequence[Any], *, brief: bool) -> dict[Any, RowDiff | None]:
    pairs = list(zip(edits, drafts_of_edits(ctx, edits), strict=True))
    hidden = existing([edit for edit, bound in pairs if bound is None and edit.user_id != ctx.user.pk])
    briefs = _briefs(ctx, {edit: bound for edit, bound in pairs if bound}) if brief else {}
    return {
        edit: briefs.get(edit) or section_of_edit(ctx, edit, bound and bound.even_if_refused())
        for edit, bound in pairs
        if edit.pk not in hidden
    }


def _briefs(ctx: Context, rows: dict[Any, BoundDraft]) -> dict[Any, RowDiff]:
    """Return a diff that only names the fields, for each edit that the user is sure to see something of."""
    briefs, labels = {}, labels_of(ctx, [bound.draft.instance for bound in rows.values()])
    for (edit, bound), label in zip(rows.items(), labels, strict=True):
        data, readable = data_of(edit), bound.access.fields_like(bound.draft.stored).readable
        names = {name: field.verbose_name for name, field in readable.items() if name in data.changes}
        if edit.user_id == ctx.user.pk:
            names |= {name: name for name in InlineChange.among(data.changes)}
        else:
            # Someone else may have changed only members that are hidden from this user.
            names = {name: text for name, text in names.items() if not readable[name].many_to_many}
        if names or edit.verb != "change":
            lines = [DiffLine(name, capfirst(str(text)), None, None) for name, text in names.items()]
            briefs[edit] = RowDiff(edit.verb, edit.type, reference_to(bound.draft.instance), label, lines, data.action)
    return briefs


def existing(edits: Sequence[Any]) -> set[int]:
    """Return the keys of the edits whose rows are still there."""
    groups = defaultdict(list)
    for edit in edits:
        groups[edit.type, data_of(edit).db].append(edit)
    found = set()
    for (label, alias), group in groups.items():
        if label in exposures and alias and alias in connections:
            ids = ids_among(exposures[label].model._base_manager.using(alias), (edit.row_id for edit in group))
            found |= {edit.pk for edit in group if edit.row_id in ids}
    return found


def without_unseen_rows(bound: BoundDraft, changes: Changes) -> Changes:
    """Drop an inline's removed and unsaved rows, if it may hide such rows from this user."""
    kept = dict(changes)
    for name, change in InlineChange.among(changes).items():
        if (inline := bound.inlines.get(name)) and _hides_rows(inline):
            added, changed, removed = (
                {key: row for key, row in rows.items() if key in inline.rows}
                for rows in (change.added if change.keys else {}, change.change, change.removed or {})
            )
            kept[name] = replace(change, keys=[*added], add=[*added.values()], change=changed, removed=removed)
    return kept


def _hides_rows(inline: InlineAccess) -> bool:
    """Whether its query has any condition beyond the link to the parent, which for a generic one is two."""
    query = getattr(inline.formset.get_queryset(), "query", None)
    if inline.outer is not None and inline.key not in inline.outer.rows and _hides_rows(inline.outer):
        return True
    links = 1 + hasattr(inline.formset, "ct_field")
    return query is None or may_exclude_rows_without_where(query) or len(query.where.children) > links


def section_of_edit(ctx: Context, edit: Any, bound: BoundDraft | None) -> RowDiff | None:
    data = data_of(edit)
    may_know = edit.user_id == ctx.user.pk or getattr(ctx.user, "is_superuser", False)
    if bound is None:
        # No policy can be asked about a row that is gone, so only its name is shown, and to few.
        is_shown = not data.is_unseen and (may_know or (edit.verb == "delete" and may_know_of(ctx, edit)))
        return RowDiff(edit.verb, edit.type, None, data.label, [], data.action) if is_shown else None
    changes = data.changes if edit.user_id == ctx.user.pk else without_unseen_rows(bound, data.changes)
    shown = section(bound, edit.verb, _masked(bound, changes), data.action)
    lines = [line for line in map(_without_hidden_members, shown.lines) if line.old or line.new or not line.is_members]
    lines += former_lines(bound, changes) if may_know else ()
    return without_past_values(bound, replace(shown, lines=lines)) if lines or edit.verb != "change" else None


def _masked(bound: BoundDraft, changes: Changes) -> Changes:
    """Hide what was typed into an input that the form masks once it is filled."""

    def mask(row: Changes, names: Collection[str]) -> Changes:
        return {name: SecretChange() if name in names else change for name, change in row.items()}

    masked = mask(changes, bound.fields.masked_fields)
    for name, change in InlineChange.among(changes).items():
        if name in bound.inlines:
            fields = bound.inlines[name].any_row
            names = fields.columns.keys() - fields.readable.keys()
            changed, removed = (
                {key: mask(row, names) for key, row in rows.items()} for rows in (change.change, change.removed or {})
            )
            masked[name] = replace(
                change, add=[mask(row, names) for row in change.add], change=changed, removed=removed
            )
    return masked


def _without_hidden_members(line: DiffLine) -> DiffLine:
    if not line.is_members:
        return line
    old, new = ([member for member in side if member != HIDDEN] for side in (line.old, line.new))
    return replace(line, old=old, new=new)


def former_lines(bound: BoundDraft, changes: Changes) -> Iterator[DiffLine]:
    """Yield a line for each field that the model no longer has. Only the author and superusers see these."""
    model = bound.access.model
    inlines = InlineChange.among(changes)
    others = {*bound.fields.shown, *bound.inlines, *inlines}
    yield from _former_lines({name: change for name, change in changes.items() if name not in others}, model)
    for name, change in inlines.items():
        inline = bound.inlines.get(name)
        if inline is None and _has_relation(model, name):
            continue
        for key, row in (change.added | change.change).items():
            if inline is None or key in inline.rows:
                yield from _former_lines(row, inline.model if inline else None, f"{name}.{key}.")
        for key, row in (change.removed or {}).items():
            for line in _former_lines(row, inline.model if inline else None, f"{name}.{key}."):
                yield DiffLine(line.field, line.label, line.new, line.old, line.is_text)


def _former_lines(changes: Changes, model: type[Model] | None, prefix: str = "") -> Iterator[DiffLine]:
    fields = model_fields(model) if model else {}
    for name, change in changes.items():
        old, new = SecretChange.sides if is_secret_name(name.removesuffix(REMOVED)) else change.sides
        if name not in fields and (old, new) not in ((None, None), (None, "")):
            yield DiffLine(prefix + name, prefix + name, masked(old), masked(new), is_text=isinstance(new, str))


def _has_relation(model: type[Model], inline: str) -> bool:
    """Whether an inline of this name may still exist, and merely be hidden from this user."""
    stem = re.sub(r"-\d+$", "", inline)
    relations: list[Any] = [field for field in model._meta.get_fields(include_hidden=True) if not field.concrete]
    names = {(each.get_accessor_name() or "").replace("+", "") for each in relations if each.auto_created}
    is_generic = "-" in stem
    return REMOVED not in stem and (is_generic or stem in names)
