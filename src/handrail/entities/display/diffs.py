"""This module makes the diff of a row's changes, with only what the user may see."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from django.utils.text import capfirst

from handrail.entities.display.diff_lines import DiffLine, RowDiff, as_text, part_lines
from handrail.entities.display.values import HIDDEN, shown
from handrail.entities.drafts.bound import BoundDraft
from handrail.entities.drafts.changes import (
    UNSET,
    Changes,
    FieldChange,
    InlineChange,
    MembersChange,
    SecretChange,
    ValueChange,
    differences,
    snapshot,
)
from handrail.entities.drafts.labels import label_of
from handrail.entities.fields.registry import adapter_of
from handrail.entities.fields.rows import key_of, reference_to
from handrail.entities.policies.access import Access
from handrail.entities.policies.field_access import FieldAccess
from handrail.entities.policies.inline_access import InlineAccess


def section_of_draft(bound: BoundDraft) -> RowDiff:
    shown = section(bound, "add" if bound.draft.stored is None else "change", with_removed_rows(bound))
    return replace(shown, uploader=bound.ctx.user)


def with_removed_rows(bound: BoundDraft) -> Changes:
    """Return a draft's changes, with the values of the inline rows that it removes."""
    changes = dict(bound.draft.changes)
    for name, change in InlineChange.among(changes).items():
        if inline := bound.inlines.get(name):
            changes[name] = replace(change, removed=_stored_rows(inline, change.remove))
    return changes


def _stored_rows(inline: InlineAccess, ids: Sequence[str]) -> dict[str, Changes]:
    fields = inline.any_row
    return {key: differences(fields, None, snapshot(fields, inline.rows[key])) for key in ids if key in inline.rows}


def section(bound: BoundDraft, verb: str, changes: Changes, note: str = "") -> RowDiff:
    """Return the diff of those changes that the user may see."""
    access, stored = bound.access, bound.draft.stored
    row = bound.draft.instance if stored is None else stored
    lines = list(_lines(access, access.fields_like(bound.draft.stored), changes, gone=verb == "delete"))
    for name, change in InlineChange.among(changes).items():
        if name in bound.inlines:
            lines += _inline_lines(access, bound.inlines[name], change)
    return RowDiff(verb, access.type, reference_to(row), label_of(bound.ctx, row), lines, note, bound=bound)


def without_past_values(bound: BoundDraft, shown: RowDiff, keep: Callable[[DiffLine], bool] | None = None) -> RowDiff:
    """Return a past change as the user may see it. Unless they may change the row, it only names the fields."""
    row = bound.draft.stored
    may_change = bound.access.policy.allows(bound.ctx, "add" if row is None else "change", row)

    def is_open(line: DiffLine) -> bool:
        inline = bound.inlines.holding(line.field)
        return (may_change and (inline is None or inline.inline.can_change)) or bool(keep and keep(line))

    # A new value is withheld too, since the next change made it an old one.
    lines = [
        line if is_open(line) else DiffLine(line.field, line.label, "(hidden)", "(hidden)") for line in shown.lines
    ]
    return replace(shown, lines=lines)


def without_replaced_values(bound: BoundDraft, shown: RowDiff, changes: Changes) -> RowDiff:
    """Return a proposed change, treating as past each line whose old value the row no longer holds."""
    if bound.draft.stored is None:
        return shown
    held = differences(bound.fields, None, snapshot(bound.fields, bound.draft.stored, changes))
    for name, change in InlineChange.among(changes).items():
        if inline := bound.inlines.get(name):
            held[name] = InlineChange(change=_stored_rows(inline, [*change.change, *change.remove]))
    now = {line.field: as_text(line.new) for line in section(bound, "change", held).lines}

    def is_current(line: DiffLine) -> bool:
        if line.is_members:
            return all(as_text(member) in now.get(line.field, "") for member in line.old if member != HIDDEN)
        return as_text(line.old) in ("", "(set)", "(a row)", now.get(line.field))

    return without_past_values(bound, shown, is_current)


def _lines(
    access: Access, fields: FieldAccess, changes: Changes, prefix: tuple[str, str] = ("", ""), *, gone: bool = False
) -> Iterator[DiffLine]:
    for name in [name for name in fields.shown if name in changes]:
        change, field = changes[name], fields.readable.get(name)
        if field is None and name not in fields.editable:
            continue
        old, new = change.sides
        if isinstance(change, SecretChange) or name in fields.secret:
            old, new = SecretChange.sides
        elif name in fields.masked_fields:
            # The form may have begun to mask it since this change was recorded.
            old, new = SecretChange.sides if gone or old is not None else (old, new)
        elif field is not None and field.many_to_many:
            old, new = (_members(access, fields, name, ids) for ids in change.sides)
        elif field is not None and (parts := part_lines(field, *((new, old) if gone else (old, new)), prefix)):
            yield from parts
            continue
        elif field is not None:
            old, new = shown(access, fields, name, old), shown(access, fields, name, new)
        if (isinstance(change, FieldChange) and change.old is not UNSET) or as_text(old) or as_text(new):
            label = capfirst(str(field.verbose_name if field else fields.editable[name].label or name))
            textual = field is not None and adapter_of(field).is_text and not field.choices
            old, new = (new, old) if gone else (old, new)
            is_members, upload = isinstance(change, MembersChange), getattr(change, "upload", None)
            yield DiffLine(prefix[0] + name, f"{prefix[1]}{label}", old, new, textual, is_members, field, upload)
            for key in change.secret_keys if isinstance(change, ValueChange) else ():
                yield DiffLine(f"{prefix[0]}{name}.{key}", f"{prefix[1]}{label}: {key}", None, "(set)")


def _members(access: Access, fields: FieldAccess, name: str, ids: list[str]) -> list[Any]:
    links = shown(access, fields, name, ids)
    return [*links, *[HIDDEN] * (len(ids) - len(links))]


def _inline_lines(access: Access, inline: InlineAccess, change: InlineChange) -> Iterator[DiffLine]:
    fields, noun = inline.any_row, capfirst(str(inline.model._meta.verbose_name))
    # An inline's own queryset may hide some of its rows from this user.
    hidden = _existing(inline, [*change.added, *change.change, *change.remove]) - inline.rows.keys()
    rows = [
        *((key, "added", row) for key, row in change.added.items()),
        *((key, "changed", row) for key, row in change.change.items()),
        *((key, "removed", row) for key, row in (change.removed or {}).items()),
    ]
    for key, what, changes in rows:
        if key not in hidden:
            prefix = (f"{inline.name}.{key}.", f"{noun} {key.removeprefix('new-')}, {what}: ")
            lines = list(_lines(access, fields, changes, prefix, gone=what == "removed"))
            if not lines and what != "changed":
                # A row with nothing but blanks and defaults still comes or goes.
                sides = ("(a row)", None) if what == "removed" else (None, "(a row)")
                lines = [DiffLine(prefix[0].removesuffix("."), prefix[1].removesuffix(": "), *sides)]
            yield from lines


def _existing(inline: InlineAccess, ids: list[str]) -> set[str]:
    if inline.inline.in_revision:
        return set()  # A row that only the table has is not hidden, but removed in a draft.
    keys = {key: row_id for row_id in ids if (key := key_of(inline.model, row_id)) is not None}
    rows = inline.model._base_manager.using(inline.formset.get_queryset().db).filter(pk__in=keys)
    return {keys[key] for key in rows.values_list("pk", flat=True)}
