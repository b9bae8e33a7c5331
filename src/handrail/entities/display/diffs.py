"""This module shows changes as a diff: JSON for a model, and HTML for a person."""

import dataclasses
import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, Literal, TypeAlias

from django.db.models import Model
from django.template.loader import render_to_string
from django.utils.safestring import SafeString
from django.utils.text import capfirst

from handrail.entities.display.cuts import SHOWN_MEMBERS, SHOWN_TEXT, cut, dropped_keys
from handrail.entities.display.hunks import changed_spans, hunks
from handrail.entities.display.pictures import stored_images, uploaded_images
from handrail.entities.display.values import HIDDEN, LONG_TEXT, inline_rows, shown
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
    first_members,
    snapshot,
    with_delta,
)
from handrail.entities.drafts.conflicts import conflicts_in, removal_conflicts
from handrail.entities.drafts.labels import addresses_of, label_of
from handrail.entities.fields.base import Field
from handrail.entities.fields.registry import adapter_of
from handrail.entities.fields.rows import key_of, reference_to
from handrail.entities.fields.scalars import with_plain_line_ends
from handrail.entities.fields.secrets import is_json
from handrail.entities.policies.access import Access
from handrail.entities.policies.field_access import FieldAccess
from handrail.entities.policies.inline_access import InlineAccess
from handrail.images.thumbnails import data_url, thumbnails

AROUND = 80
LONGEST_GAP = 100_000
"""An unchanged stretch up to this length is folded away in the page. A longer one is only counted."""
SHOWN_PICTURES = 50
Segment: TypeAlias = tuple[Literal["same", "gap", "cut", "removed", "added"], str]


def keys_dropped_by(bound: BoundDraft) -> dict[str, list[str]]:
    """Return, for each visible JSON field, the stored keys that its drafted value lacks."""
    changes = bound.draft.changes
    found = _dropped(bound.fields, changes, "") if changes else {}
    for name, change in InlineChange.among(changes).items():
        for row_id, row in change.change.items() if name in bound.inlines else ():
            found |= _dropped(bound.inlines[name].any_row, row, f"{name}.{row_id}.")
    return found


def _dropped(fields: FieldAccess, changes: Changes, prefix: str) -> dict[str, list[str]]:
    return {
        prefix + name: keys
        for name, change in ValueChange.among(changes).items()
        if name in fields.readable and not adapter_of(fields.readable[name]).has_parts
        # Clearing a value that only reads as an object, such as a price, loses no key by mistake.
        if change.new is not None or is_json(fields.readable[name])
        if (keys := list(dropped_keys(fields.without_secrets(name, change.sides[0]), change.new)))
    }


def drafted_changes(bound: BoundDraft) -> list[dict[str, Any]]:
    """Return each visible change of a draft, with ``theirs`` where it is in conflict."""
    draft, access = bound.draft, bound.access
    entries = list(_entries(access, bound.fields, draft.stored, draft.changes, ""))
    for name, change in InlineChange.among(draft.changes).items():
        if (inline := bound.inlines.get(name)) is None:
            continue
        for key in [key for key in inline.rows if key in change.change]:
            entries += _entries(access, inline.row(key), inline.rows[key], change.change[key], f"{name}.{key}.")
        added = inline_rows(access, inline, InlineChange(change.add, remove=list(inline.rows)), LONG_TEXT)
        removed = [row for row in inline_rows(access, inline, None, LONG_TEXT) if row["id"] in change.remove]
        entries += [{"field": f"{name}.{row['id']}", "old": None, "new": row} for row in added]
        clashes = list(removal_conflicts(inline, change))
        for row in removed:
            entry = {"field": f"{name}.{row['id']}", "old": row, "new": None}
            then = {
                c.field.name: shown(access, inline.any_row, c.field.name, c.old, LONG_TEXT)
                for c in clashes
                if c.path[2] == row["id"]
            }
            entries.append(entry | {"old": row | then, "theirs": row} if then else entry)
    return entries


def _entries(
    access: Access, fields: FieldAccess, stored: Model | None, changes: Changes, prefix: str
) -> Iterator[dict[str, Any]]:
    conflicts = [] if stored is None else list(conflicts_in(changes, stored, fields))
    theirs = {conflict.path[0]: conflict.theirs for conflict in conflicts}
    for name, change in FieldChange.among(changes).items():
        column, (old, new) = fields.readable.get(name), change.sides
        if column is None:
            if name in fields.editable and name not in fields.secret:
                yield {"field": prefix + name, "old": None, "new": new}
            continue
        if column.many_to_many:
            old = first_members(fields, column, stored) if change.old is UNSET else change.old
            new = with_delta(old, change)
        elif lines := _part_lines(column, old, new, (prefix, "")):
            clashing = {
                part.path: part.new for each in conflicts if each.field is column for part in each.parts(each.theirs)
            }
            for line in lines:
                path = line.field.removeprefix(f"{prefix}{name}.")
                yield line.entry | ({"theirs": clashing.pop(path)} if path in clashing else {})
            yield from ({"field": f"{prefix}{name}.{path}", "theirs": text} for path, text in clashing.items())
            continue
        entry = {"field": prefix + name, **difference(access, fields, name, old, new)}
        yield (entry | {"theirs": shown(access, fields, name, theirs[name], LONG_TEXT)} if name in theirs else entry)


def difference(access: Access, fields: FieldAccess, name: str, old: Any, new: Any) -> dict[str, Any]:
    """Return two values of a readable field as ``old`` and ``new``, or as ``hunks`` for long texts."""
    if fields.columns[name].many_to_many and max(len(old), len(new)) > SHOWN_MEMBERS:
        sides = {"added": sorted({*new} - {*old}), "removed": sorted({*old} - {*new})}
        return {side: shown(access, fields, name, ids) for side, ids in sides.items()}
    return _old_and_new(old, new, lambda value: shown(access, fields, name, value, SHOWN_TEXT))


def _old_and_new(old: Any, new: Any, show: Callable[[Any], Any]) -> dict[str, Any]:
    if isinstance(old, str) and isinstance(new, str) and old and max(len(old), len(new)) > LONG_TEXT:
        return {"hunks": hunks(old, new)}
    return {"old": show(old), "new": show(new)}


@dataclass(frozen=True, slots=True)
class DiffLine:
    """The change of one field. For a many-to-many field, ``old`` and ``new`` are the removed and added members."""

    field: str
    label: str
    old: Any
    new: Any
    is_text: bool = False
    is_members: bool = False
    column: Field | None = None
    upload: str | None = None
    """The handle of the file that ``new`` names, while that is not in storage."""
    pictures: Sequence[tuple[str, str]] = ()
    """``removed`` or ``added``, and a thumbnail's URL. ``with_pictures`` fills this in."""

    @property
    def entry(self) -> dict[str, Any]:
        """Return the line as a model is shown it, with long texts as hunks."""
        if self.is_members:
            return {"field": self.field, "removed": self.old, "added": self.new}
        sides = _old_and_new(
            self.old, self.new, lambda value: cut(value, LONG_TEXT) if isinstance(value, str) else value
        )
        return {"field": self.field} | sides

    @property
    def texts(self) -> tuple[str, str]:
        """Return the old and the new value as a person reads them."""
        is_plain = self.column is not None and not self.column.is_relation
        old, new = map(adapter_of(self.column).diff_text if is_plain else _text, (self.old, self.new))
        if old == new:  # Two times may differ only in their seconds, and two choices may share a label.
            old, new = _text(self.old), _text(self.new)
        return with_plain_line_ends(old), with_plain_line_ends(new)

    @property
    def segments(self) -> list[Segment]:
        """Return what is removed and added, word by word for text. Long unchanged stretches are gaps."""
        old, new = self.texts
        spans = changed_spans(old, new) if self.is_text else [(0, len(old), 0, len(new))]
        segments: list[Segment] = []
        position = 0
        for a, b, c, d in spans:
            removed, added = (text.replace("\n", "¶\n") if old and new else text for text in (old[a:b], new[c:d]))
            segments += [*_unchanged(old[position:a]), ("removed", removed), ("added", added)]
            position = b
        return [segment for segment in (*segments, *_unchanged(old[position:])) if segment[1]]


@dataclass(frozen=True, slots=True)
class RowDiff:
    """The changes of one row. ``verb`` is add, change, delete or action."""

    verb: str
    type: str
    ref: str | None
    label: str
    lines: Sequence[DiffLine]
    note: str = ""
    stale: Sequence[str] = ()
    """What has happened to the row since this change was proposed, and now keeps it from being approved."""
    bound: BoundDraft | None = dataclasses.field(default=None, compare=False, repr=False)
    uploader: Any = None
    """The user whose handles hold the lines' uploads, if the viewer may see those."""

    @property
    def url(self) -> str | None:
        """Return the address at which a person edits the row."""
        return self.bound and addresses_of(self.bound.access, self.bound.draft.stored).get("admin_url")  # type: ignore[return-value]


def render(sections: Sequence[RowDiff]) -> SafeString:
    """Return the diff as HTML, which ``handrail/diff.css`` styles."""
    return render_to_string("handrail/diff.html", {"sections": with_pictures(sections)})


def with_pictures(sections: Sequence[RowDiff]) -> list[RowDiff]:
    """Return the diffs with a thumbnail of each image that they remove or add. They are data URLs, for an App."""
    found = ((line, *image) for each in sections for line in each.lines for image in _images(each, line))
    images = list(islice(found, SHOWN_PICTURES))
    made = thumbnails({str(position): file for position, (_, _, file) in enumerate(images)})
    pictures: dict[int, list[tuple[str, str]]] = {}
    for position, (line, kind, _) in enumerate(images):
        if thumbnail := made.get(str(position)):
            pictures.setdefault(id(line), []).append((kind, data_url(thumbnail)))
    return [
        replace(each, lines=[replace(line, pictures=pictures.get(id(line), ())) for line in each.lines])
        for each in sections
    ]


def _images(shown: RowDiff, line: DiffLine) -> Iterator[tuple[str, Any]]:
    if shown.bound is None or line.column is None or SecretChange.sides[1] in (line.old, line.new):
        return
    yield from (("removed", file) for file in stored_images(shown.bound.ctx, line.column, line.old))
    if not line.upload:
        yield from (("added", file) for file in stored_images(shown.bound.ctx, line.column, line.new))
    elif shown.uploader is not None:
        yield from (("added", file) for file in uploaded_images(shown.uploader, line.column, line.upload, line.new))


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
    now = {line.field: _text(line.new) for line in section(bound, "change", held).lines}

    def is_current(line: DiffLine) -> bool:
        if line.is_members:
            return all(_text(member) in now.get(line.field, "") for member in line.old if member != HIDDEN)
        return _text(line.old) in ("", "(set)", "(a row)", now.get(line.field))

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
        elif field is not None and (parts := _part_lines(field, *((new, old) if gone else (old, new)), prefix)):
            yield from parts
            continue
        elif field is not None:
            old, new = shown(access, fields, name, old), shown(access, fields, name, new)
        if (isinstance(change, FieldChange) and change.old is not UNSET) or _text(old) or _text(new):
            label = capfirst(str(field.verbose_name if field else fields.editable[name].label or name))
            textual = field is not None and adapter_of(field).is_text and not field.choices
            old, new = (new, old) if gone else (old, new)
            is_members, upload = isinstance(change, MembersChange), getattr(change, "upload", None)
            yield DiffLine(prefix[0] + name, f"{prefix[1]}{label}", old, new, textual, is_members, field, upload)
            for key in change.secret_keys if isinstance(change, ValueChange) else ():
                yield DiffLine(f"{prefix[0]}{name}.{key}", f"{prefix[1]}{label}: {key}", None, "(set)")


def _part_lines(field: Field, old: Any, new: Any, prefix: tuple[str, str]) -> list[DiffLine]:
    """Return a line for each changed part of a value that has parts, such as the blocks of a page."""
    name, label = prefix[0] + field.name, prefix[1] + capfirst(str(field.verbose_name))
    return [
        DiffLine(f"{name}.{part.path}", f"{label}: {part.label}", part.old, part.new, is_text=True)
        for part in adapter_of(field).changed_parts(old, new)
    ]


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


def _text(value: Any) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    if isinstance(value, dict) and value.keys() == {"ref", "label"}:
        return f"{value['label']} ({value['ref']})" if value["ref"] else str(value["label"])
    if isinstance(value, list) and all(isinstance(item, dict) and item.keys() == {"ref", "label"} for item in value):
        return ", ".join(map(_text, value))
    return json.dumps(value, ensure_ascii=False)


def _unchanged(text: str) -> list[Segment]:
    if len(text) <= 3 * AROUND:
        return [("same", text)]
    # The gap starts and ends between words, where there are any.
    start, end = max(text.rfind(" ", 0, AROUND), 0) or AROUND, text.find(" ", len(text) - AROUND) + 1 or -AROUND
    middle = text[start:end]
    gap: Segment = ("gap", middle) if len(middle) <= LONGEST_GAP else ("cut", str(len(middle)))
    return [("same", text[:start]), gap, ("same", text[end:])]
