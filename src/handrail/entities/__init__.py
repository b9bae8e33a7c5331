"""Model instances as handles, the policies that guard them, and the ready-made tools."""

from handrail.entities.admin_policy import AdminPolicy
from handrail.entities.approval.gate import Write
from handrail.entities.approval.signals import proposal_created, proposal_decided
from handrail.entities.catalogue import TOOLS
from handrail.entities.editing import set_value
from handrail.entities.exposures import expose, unexpose
from handrail.entities.ledger import Receipt
from handrail.entities.policies import Action, Policy
from handrail.entities.receipts import save

__all__ = [
    "TOOLS",
    "Action",
    "AdminPolicy",
    "Policy",
    "Receipt",
    "Write",
    "expose",
    "proposal_created",
    "proposal_decided",
    "save",
    "set_value",
    "unexpose",
]
