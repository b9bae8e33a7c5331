"""The lines and rows of a diff, and how they read: as JSON for a model, and as HTML for a person."""

import dataclasses
import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, Literal, TypeAlias

from django.template.loader import render_to_string
from django.utils.safestring import SafeString
from django.utils.text import capfirst

from handrail.entities.display.cuts import cut
from handrail.entities.display.hunks import changed_spans, hunks
from handrail.entities.display.pictures import stored_images, uploaded_images
from handrail.entities.display.values import LONG_TEXT
from handrail.entities.drafts.bound import BoundDraft
from handrail.entities.drafts.changes import (
    SecretChange,
)
from handrail.entities.drafts.labels import addresses_of
from handrail.entities.fields.base import Field
from handrail.entities.fields.registry import adapter_of
from handrail.entities.fields.scalars import with_plain_line_ends
from handrail.images.thumbnails import data_url, thumbnails

AROUND = 80
LONGEST_GAP = 100_000
"""An unchanged stretch up to this length is folded away in the page. A longer one is only counted."""
SHOWN_PICTURES = 50
Segment: TypeAlias = tuple[Literal["same", "gap", "cut", "removed", "added"], str]


def old_and_new(old: Any, new: Any, show: Callable[[Any], Any]) -> dict[str, Any]:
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
        sides = old_and_new(
            self.old, self.new, lambda value: cut(value, LONG_TEXT) if isinstance(value, str) else value
        )
        return {"field": self.field} | sides

    @property
    def texts(self) -> tuple[str, str]:
        """Return the old and the new value as a person reads them."""
        is_plain = self.column is not None and not self.column.is_relation
        old, new = map(adapter_of(self.column).diff_text if is_plain else as_text, (self.old, self.new))
        if old == new:  # Two times may differ only in their seconds, and two choices may share a label.
            old, new = as_text(self.old), as_text(self.new)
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


def part_lines(field: Field, old: Any, new: Any, prefix: tuple[str, str]) -> list[DiffLine]:
    """Return a line for each changed part of a value that has parts, such as the blocks of a page."""
    name, label = prefix[0] + field.name, prefix[1] + capfirst(str(field.verbose_name))
    return [
        DiffLine(f"{name}.{part.path}", f"{label}: {part.label}", part.old, part.new, is_text=True)
        for part in adapter_of(field).changed_parts(old, new)
    ]


def as_text(value: Any) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    if isinstance(value, dict) and value.keys() == {"ref", "label"}:
        return f"{value['label']} ({value['ref']})" if value["ref"] else str(value["label"])
    if isinstance(value, list) and all(isinstance(item, dict) and item.keys() == {"ref", "label"} for item in value):
        return ", ".join(map(as_text, value))
    return json.dumps(value, ensure_ascii=False)


def _unchanged(text: str) -> list[Segment]:
    if len(text) <= 3 * AROUND:
        return [("same", text)]
    # The gap starts and ends between words, where there are any.
    start, end = max(text.rfind(" ", 0, AROUND), 0) or AROUND, text.find(" ", len(text) - AROUND) + 1 or -AROUND
    middle = text[start:end]
    gap: Segment = ("gap", middle) if len(middle) <= LONGEST_GAP else ("cut", str(len(middle)))
    return [("same", text[:start]), gap, ("same", text[end:])]
