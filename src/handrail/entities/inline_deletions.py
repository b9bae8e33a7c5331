"""The delete that a save makes when it removes an inline's rows."""

from django.db.models import Model
from django.forms import BaseModelFormSet

from handrail.entities.admin_forms import overrides
from handrail.entities.admin_policy import AdminPolicy
from handrail.entities.approval.freezing import drafted_forms, removals
from handrail.entities.deletions import Deletion, may_delete
from handrail.entities.sheets import Sheet
from handrail.entities.validation import Validated
from handrail.tools import AccessError


def inline_deletion(sheet: Sheet, validated: Validated) -> Deletion | None:
    """Return what a save is expected to delete, if anything. Fail if that has a row that the user may not delete."""
    if not (removed := list(removals(sheet, sheet.draft.changes))):
        return None
    access = sheet.access
    for rows, found in removed:
        others = {*found.others(rows)}
        taken: list[Model] = [row for group in found.deleted.values() for row in group if row in others]
        if barred := next((row for row in taken if not may_delete(access, type(row), row)), None):
            raise AccessError(f"This would also delete {barred._meta.verbose_name_plural} that you may not delete.")
    has_hook = (isinstance(access.policy, AdminPolicy) and overrides(access.policy.admin, "save_formset")) or any(
        type(formset).delete_existing is not BaseModelFormSet.delete_existing for formset in validated.formsets
    )
    links = [
        getattr(field.remote_field, "through", None)
        for _, form, changes, _ in drafted_forms(sheet, validated)
        for field in form.instance._meta.many_to_many
        if field.name in changes
    ]
    return Deletion(access, [found for _, found in removed], has_hook=has_hook, links=[*filter(None, links)])
