"""An inline is idle in a save if the draft leaves it alone, its rows are valid, and no site code would get its forms.

It then needs no formset. Its data is still posted wherever the site's code might read the request.
"""

import copy
from collections.abc import Sequence
from typing import Any

from django.db.models import Model
from django.forms import model_to_dict

from handrail.entities.drafts.bound import BoundDraft
from handrail.entities.fields.form_data import Submission
from handrail.entities.forms.columns import ColumnChecks, NeedsView, RowChange
from handrail.entities.forms.row_form import RowForm
from handrail.entities.policies.inline_access import InlineAccess
from handrail.entities.policies.overrides import has_stock_manager
from handrail.entities.policies.site_code import formset_reaches_site_code


def is_idle(bound: BoundDraft, inline: InlineAccess) -> bool:
    """Return whether a stored row's draft can be saved without this inline's formset."""
    if bound.draft.stored is None or inline.name in bound.draft.changes or bound.fields.page.admin is not None:
        return False
    if formset_reaches_site_code(bound.access, inline.inline.admin) or not inline.has_plain_forms:
        return False
    rows = list(inline.formset.get_queryset())
    return len(rows) >= inline.formset.min_num and (not inline.inline.can_change or are_valid(inline, rows))


def are_valid(inline: InlineAccess, rows: Sequence[Model]) -> bool:
    """Return whether the forms of these stored rows are known to accept them as they are."""
    formset: Any = inline.formset
    options = inline.model._meta
    if not rows:
        return True
    # The hidden field for a row's key takes only the default manager's rows.
    is_filtered = not has_stock_manager(inline.model)
    if is_filtered or options.parents or options.is_composite_pk:
        return False
    if not formset.fk.target_field.primary_key:
        return False  # The save may change the parent's field that they lead to, which their forms refuse.
    fields = copy.copy(inline.like(rows[0]))
    fields.form = form = copy.copy(fields.form)
    form.fields = {name: form.fields[name] for name in formset.form.base_fields if name != formset.fk.name}
    if not (checks := ColumnChecks(fields, inline.alias)).are_complete:
        return False
    try:
        checks.validate([RowChange(row, {}) for row in rows])
    except NeedsView:
        return False
    return True


def post_as_stored(user: Any, inline: InlineAccess, submission: Submission) -> None:
    """Add what a browser would post for an idle inline. One form serves for all the rows."""
    formset: Any = inline.formset
    rows, data = formset.get_queryset(), submission.data
    data[f"{inline.name}-TOTAL_FORMS"] = data[f"{inline.name}-INITIAL_FORMS"] = str(len(rows))
    for index, row in enumerate(rows):
        fields = copy.copy(inline.like(row))
        fields.form = form = copy.copy(fields.form)
        form.instance = row
        keys = {row._meta.pk.name: row.pk, formset.fk.name: getattr(row, formset.fk.attname)}
        form.initial = model_to_dict(row, form._meta.fields, form._meta.exclude) | keys
        RowForm(user, fields, row, {}).fill(submission, f"{inline.name}-{index}")
