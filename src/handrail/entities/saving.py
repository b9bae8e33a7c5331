"""Writing a draft to its row."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

from django.db import IntegrityError, models
from django.db.models import Model

from handrail.entities.sheets import Sheet
from handrail.entities.validation import Validated, validate
from handrail.tools import AccessError, Context, InputError
from handrail.tools.failures import logger


@dataclass(frozen=True, slots=True)
class Receipt:
    """What came of a save. ``saved`` is false if there was nothing to save, or in a dry run."""

    saved: bool


def save(ctx: Context, instance: Model) -> Receipt:
    """Save an exposed entity as the admin would: permissions, conflicts, the whole form, hooks and the log."""
    if not ctx.writes:
        raise AccessError('Only a tool with operation="write" or "trigger" can save.')
    with ctx.work.atomic():
        return save_sheet(Sheet.of(ctx, instance, fresh=True))


def save_sheet(sheet: Sheet, secrets: Mapping[str, Any] | None = None) -> Receipt:
    """Save a draft whose row is locked and freshly read."""
    ctx, draft = sheet.ctx, sheet.draft
    sheet.require_write()
    if draft.stored is not None and not draft.changes and not secrets:
        return Receipt(saved=False)
    if draft.stored is None:
        ctx.work.join(sheet.access.rows().db)
    validated = validate(sheet, secrets)
    if ctx.work.dry_run:
        return Receipt(saved=False)
    try:
        with _files_removed_on_rollback(ctx, validated):
            row = sheet.access.policy.save(ctx, validated.form, validated.formsets, adding=draft.stored is None)
    except IntegrityError as error:
        # The form cannot see a row that another call is adding now, nor a constraint on a field that it lacks.
        logger.warning("The database refused to save a %s", sheet.access.type, exc_info=error)
        raise InputError("The database refused these values: they clash with another row or a constraint.") from None
    draft.changes = {}
    draft.saved(row)
    draft.apply()
    return Receipt(saved=True)


@contextmanager
def _files_removed_on_rollback(ctx: Context, validated: Validated) -> Iterator[None]:
    """Storage has no transaction, so a file that this save puts there is taken out again if the call fails."""
    forms = [validated.form, *(form for formset in validated.formsets for form in formset.forms)]
    arriving = [
        getattr(form.instance, field.attname)
        for form in forms
        for field in form.instance._meta.concrete_fields
        if isinstance(field, models.FileField) and form.add_prefix(field.name) in form.files
    ]
    try:
        yield
    finally:
        for file in arriving:
            if file and file._committed:
                ctx.work.on_rollback(partial(file.storage.delete, file.name))
