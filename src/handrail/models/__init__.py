"""Handrail's tables."""

from handrail.models.handle import Handle
from handrail.models.note import Note
from handrail.models.token import Token

__all__ = ["Handle", "Note", "Token"]
