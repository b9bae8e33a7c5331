"""``@tool`` makes a typed function a ``Tool``."""

import inspect
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from types import MappingProxyType
from typing import Any, ClassVar

from asgiref.sync import sync_to_async
from django.utils.functional import Promise
from pydantic_core import ValidationError, from_json

from handrail.exceptions import DefinitionError, Problem
from handrail.tools.base import PYTHON, Background, BaseTool, Invoker, Operation
from handrail.tools.context import Caller, Context
from handrail.tools.icons import Icons, as_icons
from handrail.tools.json_text import encoded
from handrail.tools.permissions import Permission, PermissionLike
from handrail.tools.pipeline import execute
from handrail.tools.registry import registry
from handrail.tools.results import Outcome
from handrail.tools.schema.coercion import coerce
from handrail.tools.schema.json_schema import NUMERAL
from handrail.tools.schema.problems import problems_of
from handrail.tools.schema.signatures import Definition, Signature, synchronous
from handrail.tools.transforms import Plan, plan_for


@dataclass(frozen=True, kw_only=True, eq=False)
class Tool(BaseTool):
    """A tool is a typed function with a permission. ``run`` checks it; a plain call is the bare function."""

    permission: Permission

    configured_refusal: ClassVar[Callable[["Tool", Context], str | None]] = lambda tool, ctx: None
    """Why an administrator keeps the tool from this user, on every server and off them. ``ready()`` sets this."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)

    def variant(
        self, *, name: str | None = None, description: str | None = None, locked: Mapping[str, Any] | None = None
    ) -> "Tool":
        """Return a variant as ``using`` does, without registering it."""
        if relocked := sorted(self.locked.keys() & (locked or {})):
            raise self._wrong(f"has locked {', '.join(relocked)} already. Start from the tool that it derives from.")
        return replace(
            self,
            name=self.name if name is None else name,
            title=self.title if name in (None, self.name) else _title(str(name)),
            description=self.description if description is None else str(description),
            locked=MappingProxyType({**self.locked, **(locked or {})}),
            lineage=self.lineage if name in (None, self.name) else (*self.lineage, str(name)),
        )

    def using(
        self, *, name: str | None = None, description: str | None = None, locked: Mapping[str, Any] | None = None
    ) -> "Tool":
        """Return a variant of this tool. A locked input is hidden from callers, who cannot send it."""
        derived = self.variant(name=name, description=description, locked=locked)
        if derived.name != self.name:
            registry.add(derived)
        return derived

    def plan(self, invoker: Invoker) -> Plan:
        return plan_for(self, invoker)

    def definition(self, invoker: Invoker = PYTHON) -> Definition:
        return plan_for(self, invoker).definition

    def refusal(self, ctx: Context) -> str | None:
        if reason := self.configured_refusal(ctx):
            return reason
        if ctx.caller.limited_to is not None and self.name not in ctx.caller.limited_to:
            return f"This token is limited to certain tools, and {self.name} is not one."
        if ctx.caller.read_only and self.operation != "read":
            return f"{self.name} changes things, and this caller is read-only."
        return self.permission.refusal(ctx)

    def execute(self, caller: Caller, arguments: Mapping[str, Any] | None, parent: Context | None) -> Outcome:
        return execute(self, caller, arguments, parent)

    def run(self, user: Any, arguments: Mapping[str, Any] | None = None, **caller: Any) -> Outcome:
        """Run the tool as ``user``, with every check. Keywords, such as ``invoker``, are those of ``Caller``."""
        return execute(self, Caller(user=user, **caller), arguments)

    async def arun(self, user: Any, arguments: Mapping[str, Any] | None = None, **caller: Any) -> Outcome:
        return await sync_to_async(self.run)(user, arguments, **caller)


def tool(
    function: None = None,
    /,
    *,
    permission: "PermissionLike | None" = None,
    operation: Operation | None = None,
    name: str | None = None,
    title: str | Promise | None = None,
    description: str | Promise | None = None,
    object_permission: Callable[[Context, dict[str, Any]], object] | None = None,
    destructive: bool | None = None,
    idempotent: bool | None = None,
    open_world: bool | None = None,
    background: Background = False,
    meta: Mapping[str, Any] | None = None,
    icons: Icons = (),
) -> Callable[[Callable[..., Any]], Tool]:
    """Make a typed function a tool. ``permission`` and ``operation`` are required.

    Unless told otherwise, a tool that is not a read is taken to be destructive and not idempotent, and only a
    trigger to reach the open world. With ``background``, a call runs as a job.
    """
    if function is not None:
        raise DefinitionError('@tool needs arguments, such as @tool(permission="blog.view_article", operation="read").')

    def define(function: Callable[..., Any]) -> Tool:
        called = getattr(function, "__name__", "") if name is None else name
        if object_permission is not None and not callable(object_permission):
            raise DefinitionError(f"Tool {called!r} needs a callable of (ctx, inputs) as its object_permission.")
        defined = Tool(
            signature=Signature(function, Context),
            name=called,
            title=str(title or _title(str(called))),
            description=str(description or inspect.getdoc(function) or ""),
            permission=Permission.of(permission, f"Tool {called!r}"),
            object_permission=object_permission and synchronous(object_permission),
            operation=operation,  # type: ignore[arg-type]  # None is refused there, with the fix
            destructive=operation != "read" if destructive is None else destructive,
            idempotent=operation == "read" if idempotent is None else idempotent,
            open_world=operation == "trigger" if open_world is None else open_world,
            background=background,
            meta=_json_meta(meta, called),
            icons=as_icons(icons),
            lineage=(called,),
        )
        # Handrail's own tools compile on first use, which spares every manage.py command their cost.
        if not defined.is_handrails:
            _ = defined.inputs
            if background and (taken := {"job", "incomplete"} & defined.outputs.shape.properties.keys()):
                raise DefinitionError(
                    f"Tool {called!r} runs as a job, which has the output {min(taken)}. Rename yours."
                )
        registry.add(defined)
        return defined

    return define


def _title(name: str) -> str:
    words = re.sub(r"[_-]+", " ", name).strip()
    return words[:1].upper() + words[1:]


def _json_meta(meta: Mapping[str, Any] | None, name: str) -> Mapping[str, Any] | None:
    try:
        return from_json(encoded(dict(meta))) if meta else None
    except (TypeError, ValueError) as error:
        raise DefinitionError(f"Tool {name!r} needs a dictionary of JSON values as its meta: {error}") from error


def by_name(tools: Iterable[Tool], owner: str) -> dict[str, Tool]:
    """Read a ``tools=`` argument. ``owner`` names whose it is, for the error."""
    if not isinstance(tools, Iterable):
        raise DefinitionError(f"{owner} takes a list of tools. Put even a single one in brackets.")
    named: dict[str, Tool] = {}
    for tool in tools:
        if not isinstance(tool, Tool):
            raise DefinitionError(f"{tool!r} is not a tool. Put @tool on the function, and unpack a list with *.")
        if named.setdefault(tool.name, tool) is not tool:
            raise DefinitionError(f"{owner} has two tools named {tool.name!r}. Rename one with .using(name=...).")
    return named


def lock_problems(tool: Tool) -> list[Problem]:
    """Return what is wrong with the locked values whoever calls. Handles and custom validators wait for a real call."""
    if not tool.locked:
        return []
    ctx = Context(Caller(user=None), tool)
    shapes = tool.inputs.shape.properties
    values = {name: value for name, value in tool.locked.items() if shapes[name].all_marks <= {NUMERAL}}
    arguments = coerce(tool.inputs.shape, values, ctx.problems)
    with suppress(Exception):  # A validator may need the user or the other inputs.
        try:
            tool.inputs.adapter.validator.validate_python(arguments, context=ctx)
        except ValidationError as error:
            custom = {tuple(found["loc"][:1]) for found in error.errors() if found["type"] == "value_error"}
            ctx.problems += [p for p in problems_of(error, arguments, custom) if p.path and p.path[0] in values]
    return ctx.problems
