"""What resources and prompts share: a typed function that runs through the tools' pipeline, as a read."""

import inspect
import re
from collections.abc import Callable, Iterable, Mapping
from functools import wraps
from typing import Any, ClassVar, TypeAlias

from pydantic_core import from_json

from handrail.mcp.catalogue import INVOKER
from handrail.tools import Context, DefinitionError, Permission, Tool
from handrail.tools.outputs import encoded
from handrail.tools.permissions import PermissionLike
from handrail.tools.schemas import Schema
from handrail.tools.signatures import Signature, synchronous
from handrail.tools.wording import nearest

Completer: TypeAlias = Iterable[Any] | Callable[[Context, str, Mapping[str, str]], Iterable[Any]]


class Reader:
    """``tool`` is in no catalogue. Its one output, ``result``, is what ``render`` makes of the function's value."""

    kind: ClassVar[str]

    def __init__(
        self,
        function: Callable[..., Any],
        *,
        permission: "PermissionLike | None" = None,
        name: str | None = None,
        title: str | None = None,
        description: str | None = None,
        meta: Mapping[str, Any] | None = None,
        complete: Mapping[str, Completer] | None = None,
    ) -> None:
        self.function = function
        self.name = name or function.__name__
        self.title = str(title) if title else None
        self.description = str(description or inspect.getdoc(function) or "") or None
        self.meta: Mapping[str, Any] | None = from_json(encoded(dict(meta))) if meta else None
        self.completers = dict(complete or {})
        self.owner = f"{self.kind} {self.name!r}"
        self.tool = Tool(
            signature=Signature(self._rendering(function), Context),
            name=re.sub(r"[^A-Za-z0-9_-]", "_", self.name)[:64],
            title=self.title or self.name,
            description=self.description or self.name,
            permission=Permission.of(permission, self.owner),
            operation="read",
            destructive=False,
            idempotent=True,
            open_world=False,
        )

    def _rendering(self, function: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(function)
        def rendering(**inputs: Any) -> Any:
            return self.render(lambda: synchronous(function)(**inputs))

        rendering.__annotations__ = {**function.__annotations__, "return": list[dict[str, Any]]}
        return rendering

    def render(self, call: Callable[[], Any]) -> list[dict[str, Any]]:
        raise NotImplementedError

    def check(self) -> None:
        """Compile the function, so that a wrong definition fails where it is made."""
        inputs = self.tool.inputs.schema["properties"]
        for name in self.completers:
            if name not in inputs:
                raise DefinitionError(f"{self.owner} has no input {name!r} to complete. {nearest(name, inputs)}")

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)

    @property
    def schema(self) -> Schema:
        return self.tool.definition(INVOKER).input_schema

    def completions(self, ctx: Context, name: str, typed: str, others: Mapping[str, str]) -> Iterable[str]:
        """What the input ``name`` might be, given what has been typed of it and the other inputs."""
        source = self.completers.get(name, self.schema["properties"].get(name, {}).get("enum", ()))
        if callable(source) and not isinstance(source, Iterable):
            return map(str, synchronous(source)(ctx, typed, others))
        return (value for value in map(str, source) if value.casefold().startswith(typed.casefold()))
