"""A validated save, as an approval callable is asked about it and as a proposal keeps it."""

from collections.abc import Iterator, Mapping
from typing import Any

from django.db import models
from django.db.models import Model

from handrail.entities.approval.gate import Write, writes_of_deletion
from handrail.entities.approval.proposals import Frozen
from handrail.entities.cascades import Cascade
from handrail.entities.changes import Changes
from handrail.entities.deleting import extent_of, states_of
from handrail.entities.policies import Form
from handrail.entities.references import id_of
from handrail.entities.reviews import with_removed_rows
from handrail.entities.rows import columns_of
from handrail.entities.sheets import Sheet
from handrail.entities.validation import Validated
from handrail.entities.values import Field, encode, read, same
from handrail.entities.workspace import Workspace
from handrail.tools import AccessError
from handrail.tools.errors import Path


def drafted_forms(sheet: Sheet, validated: Validated) -> Iterator[tuple[Model | None, Form, Changes, Path]]:
    """The draft's own row, then each inline row that it changes or adds: as stored, its form, and its changes."""
    yield sheet.draft.stored, validated.form, sheet.draft.changes, ()
    for formset in validated.formsets:
        if (change := sheet.draft.changes.get(name := str(formset.prefix))) is None:
            continue
        inline = sheet.inlines[name]
        for key, form in zip(inline.forms, formset.initial_forms, strict=True):
            if key in change["change"]:
                yield inline.rows[key], form, change["change"][key], (name, "change", key)
        for position, (form, changes) in enumerate(zip(formset.extra_forms, change["add"], strict=False)):
            yield None, form, changes, (name, "add", position)


def writes_of_save(sheet: Sheet, validated: Validated) -> Iterator[Write]:
    for stored, form, changes, path in drafted_forms(sheet, validated):
        model, secret = type(form.instance), () if path else sheet.layout.passwords
        values = {name: form.cleaned_data.get(name) for name in form.changed_data}
        # The form may set more than it was given, and a new row takes the form's initial values.
        values |= {
            f.name: getattr(form.instance, f.name) for f in _altered(stored or model(), columns_of(form.instance))
        }
        values |= {name: change for name, change in changes.items() if "change" in change}
        verb: Any = "add" if stored is None else "change"
        yield Write(verb, model, stored, {name: value for name, value in values.items() if name not in secret})
    for _, found in removals(sheet, sheet.draft.changes):
        yield from writes_of_deletion(found)


def _altered(before: Model, columns: Mapping[str, Any]) -> dict[Field, Any]:
    """The encoded value of each column that differs. Files are named only when they are stored."""
    altered, had = {}, columns_of(before)
    for field in before._meta.concrete_fields:
        old, new = had.get(field.attname), columns.get(field.attname)
        is_plain = not (isinstance(field, models.FileField) or hasattr(new, "as_sql"))
        if is_plain and field.attname in columns and new != old:
            altered[field] = encode(field, new)
    return altered


def removals(sheet: Sheet, changes: Changes) -> Iterator[tuple[list[Model], Cascade]]:
    """The rows that these changes remove from each inline, and all that goes with them."""
    for name, change in changes.items():
        inline = sheet.inlines.get(name) if "change" in change else None
        if inline and (rows := [inline.rows[key] for key in change["remove"] if key in inline.rows]):
            yield rows, Cascade(rows)


def frozen_save(sheet: Sheet, secrets: Mapping[str, Any], columns: Mapping[str, Any], warning: str) -> Frozen:
    if secrets:
        raise AccessError("This needs approval, and a password cannot wait for it. A person must set it in the admin.")
    draft, workspace = sheet.draft, Workspace.of(sheet.ctx)
    removed = list(removals(sheet, draft.changes))
    return Frozen(
        verb="add" if draft.stored is None else "change",
        type=sheet.access.type,
        ids=[] if draft.stored is None else [id_of(draft.model, draft.key)],
        db=sheet.access.rows().db,
        changes=with_removed_rows(sheet),
        cleaned=_cleaned(sheet, columns),
        defaults=draft.defaults,
        handle=workspace.handle_of(draft) if draft in workspace.drafts else None,
        siblings={name: [*sheet.inlines[name].rows] for name, c in draft.changes.items() if "change" in c and c["add"]},
        states=states_of([found for _, found in removed]),
        note=" ".join([*(extent_of(found) for rows, found in removed if found.others(rows)), warning]).strip(),
    )


def _cleaned(sheet: Sheet, columns: Mapping[str, Any]) -> Changes:
    draft = sheet.draft
    return {
        field.name: {"new": new} | ({} if draft.stored is None else {"old": read(field, draft.stored)})
        for field, new in _altered(draft.model() if draft.stored is None else draft.stored, columns).items()
        if field.name in sheet.layout.readable
        and not (field.name in draft.changes and same(field, new, draft.changes[field.name]["new"]))
    }
