"""Showing what an edit did to fields that the model no longer has, under the names that they had."""

import re
from collections.abc import Iterator
from typing import Any

from django.db.models import Model

from handrail.entities.changes import Changes
from handrail.entities.layouts import model_fields
from handrail.entities.migrating.renames import REMOVED
from handrail.entities.reviews import Line
from handrail.entities.secrets import is_secret_name, masked
from handrail.entities.sheets import Sheet


def former_lines(sheet: Sheet, changes: Changes) -> Iterator[Line]:
    """Yield a line for each such field. No form says who may see one, so they are for the author and superusers."""
    model = sheet.access.model
    present = {*sheet.layout.shown, *sheet.inlines}
    yield from _lines({n: c for n, c in changes.items() if "change" not in c and n not in present}, model)
    for name, change in changes.items():
        if "change" not in change:
            continue
        inline = sheet.inlines.get(name)
        if inline is None and _has_relation(model, name):
            continue
        rows = dict(zip(change["keys"], change["add"], strict=True)) | change["change"]
        for key, row in rows.items():
            if inline is None or key in inline.rows:
                yield from _lines(row, inline and inline.model, f"{name}.{key}.")
        for key, row in change["removed"].items():
            for line in _lines(row, inline and inline.model, f"{name}.{key}."):
                yield Line(line.field, line.label, line.new, line.old, line.is_text)


def _lines(changes: Changes, model: type[Model] | None, prefix: str = "") -> Iterator[Line]:
    fields = model_fields(model) if model else {}
    for name, change in changes.items():
        old, new = change.get("old", change.get("remove")), change.get("new", change.get("add"))
        if change.get("secret") or is_secret_name(name.removesuffix(REMOVED)):
            old, new = None, "(set)"
        if name not in fields and (old, new) not in ((None, None), (None, "")):
            yield Line(prefix + name, prefix + name, masked(old), masked(new), is_text=isinstance(new, str))


def _has_relation(model: type[Model], inline: str) -> bool:
    """Whether an inline of this name may still exist, and merely be hidden from this user."""
    stem = re.sub(r"-\d+$", "", inline)
    relations: list[Any] = [field for field in model._meta.get_fields(include_hidden=True) if not field.concrete]
    names = {(each.get_accessor_name() or "").replace("+", "") for each in relations if each.auto_created}
    is_generic = "-" in stem
    return REMOVED not in stem and (is_generic or stem in names)
