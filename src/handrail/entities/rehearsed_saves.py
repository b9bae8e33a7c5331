"""A save in a rehearsal: its rows are written plainly, and its valid form is kept for the real run."""

import copy
from typing import Any, NamedTuple

from django.db.models import Model, QuerySet

from handrail.entities.approval.freezing import drafted_forms, removals
from handrail.entities.approval.gate import tables_of, writes_of_deletion
from handrail.entities.changes import uploads_in
from handrail.entities.dry_runs import Rehearsal
from handrail.entities.plain_writes import apply_writes, save_form, unset_users
from handrail.entities.references import reference_to
from handrail.entities.rows import columns_of
from handrail.entities.sheets import Sheet
from handrail.entities.validation import Validated
from handrail.entities.workspace import Workspace

MAX_KEPT_FORMS = 500
"""This bounds the memory of a large edit, since a form takes about 150 KB. The rows past it are validated again."""


def save_plainly(sheet: Sheet, validated: Validated) -> None:
    """Write a valid draft and its inline rows without any hook, and move the draft on as a save does."""
    ctx, draft, alias = sheet.ctx, sheet.draft, sheet.access.rows().db
    for _, found in removals(sheet, draft.changes):
        apply_writes(ctx, writes_of_deletion(found))
    row = save_form(ctx, alias, draft.stored, validated.form, draft.changes)
    keys = {formset.prefix: getattr(formset, "fk", None) for formset in validated.formsets}
    for stored, form, changes, path in drafted_forms(sheet, validated):
        if path:
            key = keys[str(path[0])]
            links = {key.attname: getattr(row, key.target_field.attname)} if key else {}
            save_form(ctx, alias, stored, form, changes, **links)
    if draft not in Workspace.of(ctx).drafts:
        return
    rows: QuerySet[Any] = QuerySet(draft.model, using=alias).filter(pk=row.pk)
    if draft.stored is None:
        Rehearsal.of(ctx).new_rows.add(str(reference_to(row)))
        if not sheet.access.fetch([row.pk]):
            # The site probably shows its users only their own rows.
            rows.update(**{field.attname: ctx.user.pk for field in unset_users(validated.form)})
            if not sheet.access.fetch([row.pk]):
                Rehearsal.of(ctx).gap = "Without that code, one of their new rows is hidden from you."
    saved = rows.get()
    ctx.work.on_rollback(draft.restorer())
    draft.changes = {}
    draft.saved(saved)
    draft.apply()


class _Kept(NamedTuple):
    validated: Validated
    basis: list[Any]
    written_tables: set[str]


class KeptForms:
    """The valid forms of a rehearsal. The real run uses one again if nothing that it rests on has changed."""

    def __init__(self) -> None:
        self._kept: dict[Model, _Kept] = {}
        self._forms = 0

    @staticmethod
    def of(sheet: Sheet) -> "KeptForms":
        return sheet.ctx.work.once(KeptForms, KeptForms)

    def keep(self, sheet: Sheet, validated: Validated) -> None:
        state, draft = Rehearsal.of(sheet.ctx), sheet.draft
        if draft.stored is None or not state.precedes_real_run or state.written_tables is None:
            return
        # An inline's rows must be locked, a file can be read once, and hooks may change a related row of this model.
        related: list[Any] = [field.related_model for field in draft.model._meta.concrete_fields if field.is_relation]
        if (
            draft.changes.keys() & sheet.inlines.keys()
            or any(uploads_in(draft.changes))
            or any(tables_of(model, links=False) & tables_of(draft.model, links=False) for model in related)
        ):
            return
        self._forms += 1 + sum(len(formset.forms) for formset in validated.formsets)
        if self._forms <= MAX_KEPT_FORMS:
            self._kept[draft.stored] = _Kept(validated, _basis(sheet), state.written_tables)

    def take(self, sheet: Sheet) -> Validated | None:
        stored = sheet.draft.stored
        if sheet.ctx.work.dry_run or stored is None or (kept := self._kept.pop(stored, None)) is None:
            return None
        # A hook that has written to another table may have changed a row that the form has loaded or checked.
        others = kept.written_tables - tables_of(type(stored), links=True) - {"django_admin_log"}
        is_current = kept.written_tables is Rehearsal.of(sheet.ctx).written_tables and not others
        return kept.validated if is_current and kept.basis == _basis(sheet) else None


def _basis(sheet: Sheet) -> list[Any]:
    """Return what a form is filled from: the row's columns, its members among the initial values, and the draft."""
    draft = sheet.draft
    assert draft.stored is not None
    return [draft.model, columns_of(draft.stored), dict(sheet.layout.form.initial), copy.deepcopy(draft.changes)]
