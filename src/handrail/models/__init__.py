"""Handrail's tables."""

from handrail.models.handle import Handle

__all__ = ["Handle"]
