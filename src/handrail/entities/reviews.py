"""Changes as a person reviews them. The admin, the review App and ``entity_history`` all show these."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias

from django.template.loader import render_to_string
from django.utils.safestring import SafeString
from django.utils.text import capfirst

from handrail.entities.access import Access
from handrail.entities.changes import Change, Changes
from handrail.entities.cuts import cut
from handrail.entities.display import HIDDEN, label_of, shown
from handrail.entities.drafted import LONG_TEXT
from handrail.entities.history.recording import removed_rows
from handrail.entities.hunks import changed_spans, hunks
from handrail.entities.inlines import InlineLayout
from handrail.entities.layouts import Layout
from handrail.entities.parsing import is_text
from handrail.entities.references import key_of, reference_to
from handrail.entities.sheets import Sheet

AROUND = 80
Segment: TypeAlias = tuple[Literal["same", "gap", "removed", "added"], str]


@dataclass(frozen=True, slots=True)
class Line:
    """One field. A many-to-many field has the members that go as ``old``, and those that come as ``new``."""

    field: str
    label: str
    old: Any
    new: Any
    is_text: bool = False
    is_members: bool = False

    @property
    def entry(self) -> dict[str, Any]:
        """The line as a model is shown it, with long texts as hunks."""
        old, new = self.old, self.new
        if isinstance(old, str) and isinstance(new, str) and old and max(len(old), len(new)) > LONG_TEXT:
            return {"field": self.field, "hunks": hunks(old, new)}
        sides = {"removed": old, "added": new} if self.is_members else {"old": old, "new": new}
        return {"field": self.field} | {k: cut(v, LONG_TEXT) if isinstance(v, str) else v for k, v in sides.items()}

    @property
    def segments(self) -> list[Segment]:
        """All that is removed and added, word by word for text. Only long unchanged stretches are left out."""
        old, new = _text(self.old), _text(self.new)
        spans = changed_spans(old, new) if self.is_text else [(0, len(old), 0, len(new))]
        segments: list[Segment] = []
        position = 0
        for a, b, c, d in spans:
            segments += [*_unchanged(old[position:a]), ("removed", old[a:b]), ("added", new[c:d])]
            position = b
        return [segment for segment in (*segments, *_unchanged(old[position:])) if segment[1]]


@dataclass(frozen=True, slots=True)
class Section:
    """One row: ``verb`` is add, change, delete or action."""

    verb: str
    type: str
    ref: str | None
    label: str
    lines: Sequence[Line]
    note: str = ""


def render(sections: Sequence[Section]) -> SafeString:
    """The diff as HTML, which ``handrail/diff.css`` styles."""
    return render_to_string("handrail/diff.html", {"sections": sections})


def section_of_draft(sheet: Sheet) -> Section:
    return section(sheet, "add" if sheet.draft.stored is None else "change", with_removed_rows(sheet))


def with_removed_rows(sheet: Sheet) -> Changes:
    """A draft's changes, with the values of the inline rows that it removes."""
    return {
        name: change | {"removed": removed_rows(sheet.inlines[name], change["remove"])}
        if "change" in change and name in sheet.inlines
        else change
        for name, change in sheet.draft.changes.items()
    }


def section(sheet: Sheet, verb: str, changes: Changes, note: str = "") -> Section:
    """Those of ``changes`` that the sheet's user may see."""
    access, stored = sheet.access, sheet.draft.stored
    row = sheet.draft.instance if stored is None else stored
    lines = list(_lines(access, access.layout_like(sheet.draft.stored), changes, gone=verb == "delete"))
    for name, change in changes.items():
        if "change" in change and name in sheet.inlines:
            lines += _inline_lines(access, sheet.inlines[name], change)
    return Section(verb, access.type, reference_to(row), label_of(sheet.ctx, row), lines, note)


def without_past_values(sheet: Sheet, shown: Section) -> Section:
    """Return a past change as the sheet's user may see it. Unless they may change the row, it only names the fields."""
    row = sheet.draft.stored
    may_change = sheet.access.policy.allows(sheet.ctx, "add" if row is None else "change", row)

    def is_open(line: Line) -> bool:
        name, dot, _ = line.field.partition(".")
        inline = sheet.inlines.get(name) if dot else None
        return may_change and (inline is None or inline.inline.can_change)

    # A new value is withheld too, since the next change made it an old one.
    lines = [line if is_open(line) else Line(line.field, line.label, "(hidden)", "(hidden)") for line in shown.lines]
    return replace(shown, lines=lines)


def _lines(
    access: Access, layout: Layout, changes: Changes, prefix: tuple[str, str] = ("", ""), *, gone: bool = False
) -> Iterator[Line]:
    for name in [name for name in layout.shown if name in changes]:
        change, field = changes[name], layout.readable.get(name)
        if field is None and name not in layout.editable:
            continue
        old, new = change.get("old"), change.get("new")
        if change.get("secret") or name in layout.secret:
            old, new = None, "(set)"
        elif field is not None and field.many_to_many:
            old, new = (_members(access, layout, name, change[side]) for side in ("remove", "add"))
        elif field is not None:
            old, new = shown(access, layout, name, old), shown(access, layout, name, new)
        if "old" in change or _text(old) or _text(new):
            label = capfirst(str(field.verbose_name if field else layout.editable[name].label or name))
            textual = field is not None and is_text(field) and not field.choices
            old, new = (new, old) if gone else (old, new)
            yield Line(prefix[0] + name, f"{prefix[1]}{label}", old, new, textual, "add" in change)
            for key in change.get("secret_keys", ()):
                yield Line(f"{prefix[0]}{name}.{key}", f"{prefix[1]}{label}: {key}", None, "(set)")


def _members(access: Access, layout: Layout, name: str, ids: list[str]) -> list[Any]:
    links = shown(access, layout, name, ids)
    return [*links, *[HIDDEN] * (len(ids) - len(links))]


def _inline_lines(access: Access, inline: InlineLayout, change: Change) -> Iterator[Line]:
    layout, noun = inline.any_row, capfirst(str(inline.model._meta.verbose_name))
    keys = change.get("keys") or [f"new-{number}" for number in range(1, len(change["add"]) + 1)]
    # An inline's own queryset may hide some of its rows from this user.
    hidden = _existing(inline, [*keys, *change["change"], *change["remove"]]) - inline.rows.keys()
    rows = [
        *((key, "added", row) for key, row in zip(keys, change["add"], strict=True)),
        *((key, "changed", row) for key, row in change["change"].items()),
        *((key, "removed", row) for key, row in change.get("removed", {}).items()),
    ]
    for key, what, changes in rows:
        if key not in hidden:
            prefix = (f"{inline.name}.{key}.", f"{noun} {key.removeprefix('new-')}, {what}: ")
            lines = list(_lines(access, layout, changes, prefix, gone=what == "removed"))
            if not lines and what != "changed":
                # A row with nothing but blanks and defaults still comes or goes.
                sides = ("(a row)", None) if what == "removed" else (None, "(a row)")
                lines = [Line(prefix[0].removesuffix("."), prefix[1].removesuffix(": "), *sides)]
            yield from lines


def _existing(inline: InlineLayout, ids: list[str]) -> set[str]:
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
    return [("same", text[:AROUND]), ("gap", str(len(text) - 2 * AROUND)), ("same", text[-AROUND:])]
