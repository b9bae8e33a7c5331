"""A toolbox runs tools as one user and formats the outcomes. Every in-process agent is built on it."""

import logging
from base64 import b64encode
from collections.abc import Callable, Iterable, Mapping
from copy import copy, deepcopy
from dataclasses import replace
from typing import Any, Protocol, Self, TypedDict, TypeVar, Unpack, runtime_checkable

from asgiref.sync import sync_to_async
from django.http import HttpRequest

from handrail.agents.dialects import INVOKERS, Dialect
from handrail.db.connections import recycled_connections
from handrail.db.users import read_afresh
from handrail.tools import (
    Caller,
    Client,
    Context,
    Definition,
    DefinitionError,
    Failure,
    ImageBlock,
    Outcome,
    Tool,
    execute,
)
from handrail.tools.middleware import inside_middleware
from handrail.tools.pipeline import categorise, execute_json
from handrail.tools.provider_limits import MAX_TOOLS, fitted, input_name_problem
from handrail.tools.results import as_text, reply_parts
from handrail.tools.tool import by_name

logger = logging.getLogger("handrail")
T = TypeVar("T")
TRY_AGAIN = "Correct the arguments and call again."
_PROVIDERS = {"strict": "OpenAI", "gemini": "Gemini"}


@runtime_checkable
class Source(Protocol):
    """A source has tools that an administrator can change at any time, as an MCP ``Server`` does."""

    def catalogue(self) -> Mapping[str, Tool]: ...


Arguments = Mapping[str, Any] | str | None
Tools = Iterable[Tool] | Mapping[str, Tool] | Source


class Options(TypedDict, total=False):
    """Every toolbox takes these keywords."""

    read_only: bool
    """Offer and allow only tools that change nothing."""
    client_name: str
    """What the log and the history call this agent."""
    request: HttpRequest | None
    """The request that the agent serves, for links and for what middleware put on it."""
    session: Mapping[str, Any] | None
    """The site's session keys, such as a tenant. By default, those of ``request``."""
    middleware: bool
    """``False`` if the code around the agent has set up all that the site's middleware would."""
    client: Client
    """Takes a tool's questions and reports."""


class Toolbox:
    """A toolbox runs tools as one user, who is read afresh for each call. Threads and tasks may share it."""

    def __init__(self, user: Any, tools: Tools, *, dialect: Dialect = "plain", **options: Unpack[Options]) -> None:
        if dialect not in INVOKERS:
            raise DefinitionError(f"The dialect is one of {', '.join(INVOKERS)}, not {dialect!r}.")
        if unknown := options.keys() - Options.__annotations__.keys():
            raise DefinitionError(f"There is no option {min(unknown)}. Use {', '.join(Options.__annotations__)}.")
        self.dialect = dialect
        self._source = tools if isinstance(tools, Source) else None
        listed = () if isinstance(tools, Source) else tools.values() if isinstance(tools, Mapping) else tools
        named = by_name(listed, "An agent")
        for tool in named.values():
            if fault := self._name_problem(tool):
                raise DefinitionError(fault)
        self._caller = Caller(user=user, invoker=INVOKERS[dialect], tools=named, **options)

    def acting_as(self, user: Any) -> Self:
        """Return the same tools and options, for another user."""
        other = copy(self)
        other._caller = replace(self._caller, user=user)
        return other

    def available(self) -> list[Definition]:
        """Return the tools that the user may call now."""
        return [definition for _, definition in self.offers()]

    def offers(self) -> list[tuple[Tool, Definition]]:
        """Return each available tool with its definition."""
        with recycled_connections():
            caller = self._current_caller()
            return inside_middleware(caller, self._offers, lambda: Context.pages_of(caller.tools.values(), None))

    def _offers(self, caller: Caller) -> list[tuple[Tool, Definition]]:
        offers = []
        ctx = Context(caller)
        for tool in _visible_to_llm(ctx.caller).values():
            if fault := self._name_problem(tool):
                logger.warning("An agent is not offered a tool. %s", fault)
            elif tool.permits(ctx):
                definition = tool.definition(ctx.invoker)
                # Providers' libraries edit schemas in place, and these are cached.
                offers.append((tool, replace(definition, input_schema=deepcopy(definition.input_schema))))
        if len(offers) > (most := MAX_TOOLS.get(self._provider, len(offers))):
            raise DefinitionError(
                f"{self._provider} takes up to {most} tools, and this user may call {len(offers)}. Give the agent "
                "only those that its job needs."
            )
        return offers

    def call(self, name: str, arguments: Arguments = None) -> Outcome:
        """Run a tool with a model's arguments, a mapping or JSON text. A failure is returned, not raised."""
        with recycled_connections():
            try:
                caller = self._current_caller()
                tool = Context(replace(caller, tools=_visible_to_llm(caller))).find(name)
            except Exception as error:
                return Failure(categorise(error, "The call"))
            if isinstance(arguments, str):
                # Some models send no text at all for a tool without inputs.
                return execute_json(tool, caller, arguments if arguments.strip() else "{}")
            return execute(tool, caller, arguments)

    async def aavailable(self) -> list[Definition]:
        return await sync_to_async(self.available)()

    async def acall(self, name: str, arguments: Arguments = None) -> Outcome:
        return await sync_to_async(self.call)(name, arguments)

    def _current_caller(self) -> Caller:
        tools = self._caller.tools if self._source is None else self._source.catalogue()
        return replace(self._caller, user=read_afresh(self._caller.user), tools=tools)

    @property
    def _provider(self) -> str:
        """Return the provider's name, which is empty where the toolbox could serve any."""
        return _PROVIDERS.get(self.dialect, "")

    def _name_problem(self, tool: Tool) -> str | None:
        """Return why the provider would refuse a whole request that has this tool."""
        if self.dialect == "gemini" and tool.visible_to_llm and not (tool.name[0].isalpha() or tool.name[0] == "_"):
            return f"Gemini needs {tool.name!r} to start with a letter. Rename it with .using(name=...)."
        return None if self._provider == "OpenAI" else input_name_problem(tool)


def _visible_to_llm(caller: Caller) -> dict[str, Tool]:
    return {name: tool for name, tool in caller.tools.items() if tool.visible_to_llm}


def text_of(outcome: Outcome) -> str:
    parts = reply_parts(outcome)
    if isinstance(outcome, Failure) and outcome.category == "input":
        parts.insert(-1, TRY_AGAIN)
    return as_text(parts)


def content_of(outcome: Outcome, text: Callable[[str], T], image: Callable[[ImageBlock], T]) -> str | list[T]:
    """Return plain text or, where there are images, a list of blocks that these two functions make."""
    if isinstance(outcome, Failure):
        return text_of(outcome)
    parts = [fitted(part) if isinstance(part, ImageBlock) else part for part in reply_parts(outcome)]
    if not any(isinstance(part, ImageBlock) for part in parts):
        return as_text(parts)
    return [image(part) if isinstance(part, ImageBlock) else text(as_text([part])) for part in parts]


def base64_of(image: ImageBlock) -> str:
    return b64encode(image.data).decode()
