"""Model instances as handles, the policies that guard them, and the ready-made tools."""

from handrail.entities.catalogue import TOOLS
from handrail.entities.drafts.relations import related_key
from handrail.entities.fields.base import ChangedPart, FieldAdapter, Merged
from handrail.entities.fields.form_data import register_form
from handrail.entities.fields.lists import ListAdapter
from handrail.entities.fields.registry import adapter_of, register_extra_fields, register_field
from handrail.entities.fields.scalars import TextAdapter
from handrail.entities.history.receipts import save
from handrail.entities.policies.admin import AdminPolicy
from handrail.entities.policies.base import Action, ActionResult, Inline, Policy, Reversal
from handrail.entities.policies.exposures import expose, is_exposed, unexpose
from handrail.entities.policies.pages import FilledForms, Page, Pages
from handrail.entities.research import RESEARCH_TOOLS
from handrail.entities.writes.buttons import press_button
from handrail.entities.writes.change_set import Receipt, Write
from handrail.entities.writes.save import set_value
from handrail.signals import proposal_created, proposal_decided

__all__ = [
    "RESEARCH_TOOLS",
    "TOOLS",
    "Action",
    "ActionResult",
    "AdminPolicy",
    "ChangedPart",
    "FieldAdapter",
    "FilledForms",
    "Inline",
    "ListAdapter",
    "Merged",
    "Page",
    "Pages",
    "Policy",
    "Receipt",
    "Reversal",
    "TextAdapter",
    "Write",
    "adapter_of",
    "expose",
    "is_exposed",
    "press_button",
    "proposal_created",
    "proposal_decided",
    "register_extra_fields",
    "register_field",
    "register_form",
    "related_key",
    "save",
    "set_value",
    "unexpose",
]
