"""Handrail's tables."""

from handrail.models.handle import Handle
from handrail.models.note import Note
from handrail.models.token import Token
from handrail.models.tool_configuration import Explorer, ToolConfiguration

__all__ = ["Explorer", "Handle", "Note", "Token", "ToolConfiguration"]
