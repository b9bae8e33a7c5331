"""The buttons of a row's change page, as actions."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from django.db.models import Model, QuerySet

from handrail.entities.drafts.bound import BoundDraft
from handrail.entities.forms.validation import DraftForms
from handrail.entities.policies.access import Access
from handrail.entities.policies.admin import AdminPolicy
from handrail.entities.policies.admin_buttons import Button, buttons_of, open_address, submit_form
from handrail.entities.policies.admin_pages import AdminPages
from handrail.entities.policies.admin_shortcuts import overrides
from handrail.entities.policies.base import Action, ActionResult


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
    # A draft of its own: what a handle has pending is not saved along.
    bound = BoundDraft.apart(access, row)
    bound.require_write()
    bound.lock_inline_rows()
    forms = DraftForms(bound)
    forms.fill({}, lambda validated: True, button.data)
    return submit_form(pages.post(forms.fields.page, row, forms), name, inputs)
