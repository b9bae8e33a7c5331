"""Who calls a tool, and what that caller can carry."""

from collections.abc import Collection
from dataclasses import dataclass

ENTITIES_AS_HANDLES = "entities_as_handles"
"""The caller is across a wire: outputs are plain JSON, and a model instance is a handle."""


@dataclass(frozen=True, slots=True)
class Invoker:
    """A kind of caller. Transforms choose by it, and a site may invent capabilities of its own."""

    id: str
    capabilities: Collection[str] = frozenset()

    def __post_init__(self) -> None:
        given = self.capabilities
        object.__setattr__(self, "capabilities", frozenset([given] if isinstance(given, str) else given))


PYTHON = Invoker("python")
