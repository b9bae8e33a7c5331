"""Handrail's tables."""

from handrail.models.edit import Edit
from handrail.models.handle import Handle
from handrail.models.note import Note
from handrail.models.proposal import Proposal
from handrail.models.token import Token
from handrail.models.tool_configuration import Explorer, ToolConfiguration

__all__ = ["Edit", "Explorer", "Handle", "Note", "Proposal", "Token", "ToolConfiguration"]
