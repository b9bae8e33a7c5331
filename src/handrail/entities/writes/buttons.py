"""The buttons of a row's change page, as actions."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from django.db.models import Model, QuerySet

from handrail.entities.drafts.bound import BoundDraft
from handrail.entities.forms.editing import set_values
from handrail.entities.forms.validation import DraftForms
from handrail.entities.policies.access import Access, access_to
from handrail.entities.policies.admin import AdminPolicy
from handrail.entities.policies.admin_buttons import Button, buttons_of, open_address, submit_form
from handrail.entities.policies.admin_pages import AdminPages
from handrail.entities.policies.base import Action, ActionResult
from handrail.entities.policies.overrides import overrides
from handrail.entities.writes.journal import is_in_action
from handrail.tools import AccessError, Context, ToolError


def button_actions(access: Access, row: Model) -> dict[str, Action]:
    """Return the actions that only this row's page offers. A policy that chooses its own actions or saves has none."""
    policy = access.policy
    if not isinstance(policy, AdminPolicy) or overrides(policy, "actions", "save", base=AdminPolicy):
        return {}
    return {
        name: Action(button.label, partial(_press, access, row, name, button), inputs=())
        for name, button in buttons_of(access.ctx, policy.admin, row).items()
    }


def _press(
    access: Access, row: Model, name: str, button: Button, rows: QuerySet[Any], inputs: Mapping[str, Any] | None
) -> ActionResult:
    pages = access.pages
    assert isinstance(pages, AdminPages)
    if button.address:
        return open_address(access.ctx, pages.policy.admin, row, name, button, inputs)
    forms = _filled(access, row, button.data, {})
    return submit_form(pages.post(forms.fields.page, row, forms), name, inputs)


def press_button(ctx: Context, row: Model, button: Mapping[str, str], values: Mapping[str, Any] | None = None) -> None:
    """Submit a row's whole form with ``button`` in its data, and with ``values`` set. Call it from an ``Action``."""
    if not is_in_action():
        raise ToolError("Only an action can press a button, since that is what is approved and recorded.")
    if (access := access_to(ctx, row)) is None or (stored := access.fetch([row.pk]).get(row.pk)) is None:
        raise AccessError("You may no longer see this row.")
    forms = _filled(access, stored, button, values or {})
    access.pages.submit(forms.fields.page, stored, forms)


def _filled(access: Access, row: Model, button: Mapping[str, str] | None, values: Mapping[str, Any]) -> DraftForms:
    # A draft of its own: what a handle has pending is not saved along.
    bound = BoundDraft.apart(access, row)
    set_values(bound, values)
    bound.lock_inline_rows()
    forms = DraftForms(bound)
    forms.fill({}, lambda validated: True, button)
    return forms
