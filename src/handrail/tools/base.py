"""This module declares what the pipeline knows of a tool and of its invoker."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, get_args

from handrail.exceptions import DefinitionError
from handrail.tools.icons import Icon
from handrail.tools.results import Outcome
from handrail.tools.schema.signatures import Definition, Signature
from handrail.tools.wording import nearest

if TYPE_CHECKING:
    from handrail.tools.schema.inputs import Inputs
    from handrail.tools.schema.outputs import Outputs

ENTITIES_AS_HANDLES = "entities_as_handles"
"""The caller is across a wire: outputs are plain JSON, and a model instance is a handle."""
Operation: TypeAlias = Literal["read", "write", "trigger"]
Background: TypeAlias = bool | Literal["required", "when_long"]
NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")


@dataclass(frozen=True, slots=True)
class Invoker:
    """An invoker is a kind of caller. Transforms choose by it, and a site may add capabilities."""

    id: str
    capabilities: Collection[str] = frozenset()

    def __post_init__(self) -> None:
        given = self.capabilities
        object.__setattr__(self, "capabilities", frozenset([given] if isinstance(given, str) else given))


PYTHON = Invoker("python")


@dataclass(frozen=True, kw_only=True, eq=False)
class BaseTool(ABC):
    """This is a tool's declaration, checked when it is made. The pipeline knows a tool by this class."""

    signature: Signature = field(repr=False)
    name: str
    title: str
    description: str = field(repr=False)
    object_permission: Callable[[Any, dict[str, Any]], object] | None = None
    operation: Operation
    destructive: bool
    idempotent: bool
    open_world: bool
    background: Background = False
    atomic: bool = field(default=True, repr=False)
    """Whether a call that is not a read is one transaction."""
    meta: Mapping[str, Any] | None = None
    icons: tuple[Icon, ...] = field(default=(), repr=False)
    locked: Mapping[str, Any] = field(default_factory=lambda: MappingProxyType({}), repr=False)
    lineage: tuple[str, ...] = field(default=(), repr=False)
    """The names of the tools that this one derives from, then its own."""
    plans: dict[Invoker, Any] = field(default_factory=dict, init=False, repr=False)
    """The cache of ``transforms.plan_for``."""

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not NAME.fullmatch(self.name):
            raise self._wrong("has a name that clients refuse. Pass name= with 1 to 64 of A-Z, a-z, 0-9, _ and -.")
        if self.operation not in get_args(Operation):
            raise self._wrong('needs operation="read", "write" or "trigger" (an effect that cannot be rolled back).')
        if not self.description.strip():
            raise self._wrong("has no description. Write a docstring that tells a model when to use it.")
        if self.operation == "read" and self.destructive:
            raise self._wrong('is destructive, so it is not a read. Use operation="write".')
        if self.background not in (False, True, "required", "when_long"):
            raise self._wrong('needs background=True, False, "required" or "when_long".')
        for name in self.locked:
            if name not in self.inputs.shape.properties:
                raise self._wrong(f"has no input {name!r} to lock. {nearest(name, self.inputs.shape.properties)}")

    def _wrong(self, fault: str) -> DefinitionError:
        return DefinitionError(f"Tool {self.name!r} {fault}")

    @property
    def function(self) -> Callable[..., Any]:
        return self.signature.function

    @property
    def origin(self) -> str:
        return self.signature.origin

    @cached_property
    def is_handrails(self) -> bool:
        """Return whether the function is one of Handrail's own, and not the site's."""
        return self.origin.startswith("handrail.")

    @cached_property
    def inputs(self) -> "Inputs":
        return self.signature.compiled[0]

    @cached_property
    def outputs(self) -> "Outputs":
        return self.signature.compiled[1]

    @cached_property
    def visible_to_llm(self) -> bool:
        """Return whether a language model is offered this tool. It is not if only an App's page may call it."""
        ui = (self.meta or {}).get("ui")
        return not isinstance(ui, Mapping) or "model" in ui.get("visibility", ["model"])

    @abstractmethod
    def definition(self, invoker: Invoker) -> Definition:
        """Return the name, description and schemas that this kind of caller is shown."""

    @abstractmethod
    def refusal(self, ctx: Any) -> str | None:
        """Return why this caller may not run the tool, whatever the arguments, or ``None`` if they may."""

    @abstractmethod
    def execute(self, caller: Any, arguments: Mapping[str, Any] | None, parent: Any) -> Outcome:
        """Run the tool through the pipeline, as part of the call whose context is ``parent``."""

    def permits(self, ctx: Any) -> bool:
        return self.refusal(ctx) is None
