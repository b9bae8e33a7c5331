"""Writing a draft to its row."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

from django.db import IntegrityError, models
from django.db.models import Model

from handrail.entities.approval.gate import Write, gated, writes_of_deletion
from handrail.entities.approval.proposals import Frozen
from handrail.entities.cascades import Cascade
from handrail.entities.history.recording import Recorder
from handrail.entities.ledger import Receipt
from handrail.entities.references import id_of, key_of
from handrail.entities.reviews import with_removed_rows
from handrail.entities.rows import with_keys
from handrail.entities.sheets import Sheet
from handrail.entities.validation import Validated, validate
from handrail.entities.workspace import Workspace
from handrail.tools import AccessError, Context, InputError, Problem, ToolError
from handrail.tools.failures import logger


def save(ctx: Context, instance: Model) -> Receipt:
    """Save an exposed entity as the admin would: permissions, conflicts, the form, hooks, history and approval."""
    if not ctx.writes:
        raise AccessError('Only a tool with operation="write" or "trigger" can save.')
    with ctx.work.atomic():
        return save_sheet(Sheet.of(ctx, instance, fresh=True))


def save_sheet(sheet: Sheet, secrets: Mapping[str, Any] | None = None, *, advice: str = "") -> Receipt:
    """Save a draft whose row is locked and freshly read. ``advice`` replaces the usual one in a conflict."""
    ctx, draft, secrets = sheet.ctx, sheet.draft, secrets or {}
    sheet.require_write()
    if draft.stored is not None and not draft.changes and not secrets:
        return Receipt(saved=False)
    if draft.stored is None:
        ctx.work.join(sheet.access.rows().db)
    try:
        validated = validate(sheet, secrets)
    except InputError as error:
        raise (_advised(error, advice) if advice else error) from None
    if ctx.work.dry_run:
        return Receipt(saved=False)
    return gated(
        ctx,
        partial(_writes, sheet, validated),
        partial(_frozen, sheet, secrets),
        partial(_perform, sheet, validated, secrets),
    )


def _advised(error: InputError, advice: str) -> InputError:
    return InputError(
        problems=[
            Problem(p.path, f"{p.message.rpartition(' Nothing was saved.')[0]} {advice}", p.data)
            if "theirs" in p.data
            else p
            for p in error.problems
        ]
    )


def _perform(sheet: Sheet, validated: Validated, secrets: Mapping[str, Any]) -> None:
    ctx, draft = sheet.ctx, sheet.draft
    recorder = Recorder(sheet, secrets)
    for formset in validated.formsets:
        # An undo brings a removed row back under its own id.
        for form, row_id in zip(
            formset.extra_forms, draft.changes.get(formset.prefix, {}).get("keys", ()), strict=False
        ):
            form.instance.pk = key_of(type(form.instance), row_id)
    try:
        with _files_removed_on_rollback(ctx, validated):
            row = sheet.access.policy.save(ctx, validated.form, validated.formsets, adding=draft.stored is None)
    except IntegrityError as error:
        # The form cannot see a row that another call is adding now, nor a constraint on a field that it lacks.
        logger.warning("The database refused to save a %s", sheet.access.type, exc_info=error)
        raise InputError("The database refused these values: they clash with another row or a constraint.") from None
    # Read again, since the site's code and the database may each have had their say.
    stored = next(iter(with_keys(draft.model._base_manager.using(row._state.db), [row.pk])), None)
    if stored is None:
        raise ToolError("The site's own code did not save this row.")
    stored.__dict__.update(row.__dict__ | stored.__dict__)
    recorder.record(stored)
    draft.changes = {}
    draft.saved(stored)
    draft.apply()


def _writes(sheet: Sheet, validated: Validated) -> Iterator[Write]:
    draft, form = sheet.draft, validated.form
    values = {name: form.cleaned_data.get(name) for name in form.changed_data if name not in sheet.layout.secret}
    values |= {name: change for name, change in draft.changes.items() if "change" in change}
    yield Write("add" if draft.stored is None else "change", draft.model, draft.stored, values)
    for formset in validated.formsets:
        if (change := draft.changes.get(formset.prefix)) is None:
            continue
        inline = sheet.inlines[formset.prefix]
        for row, row_form in zip([*inline.rows.values(), *[None] * len(change["add"])], formset.forms, strict=False):
            if row is None or id_of(row, row.pk) in change["change"]:
                row_values = {name: row_form.cleaned_data.get(name) for name in row_form.changed_data}
                yield Write("add" if row is None else "change", inline.model, row, row_values)
        if removed := [inline.rows[key] for key in change["remove"] if key in inline.rows]:
            yield from writes_of_deletion(Cascade(removed))


def _frozen(sheet: Sheet, secrets: Mapping[str, Any]) -> Frozen:
    if secrets:
        raise AccessError("This needs approval, and a password cannot wait for it. A person must set it in the admin.")
    draft, workspace = sheet.draft, Workspace.of(sheet.ctx)
    return Frozen(
        verb="add" if draft.stored is None else "change",
        type=sheet.access.type,
        ids=[] if draft.stored is None else [id_of(draft.model, draft.key)],
        changes=with_removed_rows(sheet),
        defaults=draft.defaults,
        handle=workspace.handle_of(draft) if draft in workspace.drafts else None,
    )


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
