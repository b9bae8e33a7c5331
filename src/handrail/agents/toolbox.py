"""Some tools and the user whom they act as: what every in-process agent is built on."""

import logging
from collections.abc import Iterable, Mapping
from copy import copy, deepcopy
from dataclasses import replace
from typing import Any, Protocol, Self, TypedDict, Unpack, runtime_checkable

from asgiref.sync import sync_to_async
from django.http import HttpRequest

from handrail.agents.dialects import INVOKERS, Dialect
from handrail.db.connections import recycled_connections
from handrail.db.users import read_afresh
from handrail.tools import Caller, Client, Context, Definition, DefinitionError, Failure, Outcome, Tool, execute
from handrail.tools.pipeline import categorise, execute_json
from handrail.tools.tool import by_name

logger = logging.getLogger("handrail")


@runtime_checkable
class Source(Protocol):
    """Something whose tools an administrator can change at any time, such as an MCP ``Server``."""

    def catalogue(self) -> Mapping[str, Tool]: ...


Arguments = Mapping[str, Any] | str | None
Tools = Iterable[Tool] | Mapping[str, Tool] | Source


class Options(TypedDict, total=False):
    read_only: bool
    """Offer and allow only tools that change nothing."""
    client_name: str
    """What the log and the history call this agent."""
    request: HttpRequest | None
    """The request that the agent serves, for links and for what middleware put on it."""
    client: Client
    """Takes a tool's questions and reports."""


class Toolbox:
    """Any number of threads and tasks may share one. Each call reads the user, and a server's tools, afresh."""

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
            if fault := self._fault(tool):
                raise DefinitionError(fault)
        self._caller = Caller(user=user, invoker=INVOKERS[dialect], tools=named, **options)

    def acting_as(self, user: Any) -> Self:
        """The same tools and options, for another user."""
        other = copy(self)
        other._caller = replace(self._caller, user=user)
        return other

    def available(self) -> list[Definition]:
        """The tools that the user may call now."""
        return [definition for _, definition in self.offers()]

    def offers(self) -> list[tuple[Tool, Definition]]:
        """As ``available``, each with its tool."""
        offers = []
        with recycled_connections():
            ctx = Context(self._fresh())
            for tool in _for_models(ctx.caller).values():
                if fault := self._fault(tool):
                    logger.warning("An agent is not offered a tool. %s", fault)
                elif tool.permits(ctx):
                    definition = tool.definition(ctx.invoker)
                    # Providers' libraries edit schemas in place, and these are cached.
                    offers.append((tool, replace(definition, input_schema=deepcopy(definition.input_schema))))
        return offers

    def call(self, name: str, arguments: Arguments = None) -> Outcome:
        """Run a tool with a model's arguments, a mapping or JSON text. A failure is returned, not raised."""
        with recycled_connections():
            try:
                caller = self._fresh()
                tool = Context(replace(caller, tools=_for_models(caller))).find(name)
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

    def _fresh(self) -> Caller:
        tools = self._caller.tools if self._source is None else self._source.catalogue()
        return replace(self._caller, user=read_afresh(self._caller.user), tools=tools)

    def _fault(self, tool: Tool) -> str | None:
        """Why the provider would refuse a whole request that has this tool."""
        if self.dialect == "gemini" and tool.visible_to_llm and not (tool.name[0].isalpha() or tool.name[0] == "_"):
            return f"Gemini needs {tool.name!r} to start with a letter. Rename it with .using(name=...)."
        return None


def _for_models(caller: Caller) -> dict[str, Tool]:
    return {name: tool for name, tool in caller.tools.items() if tool.visible_to_llm}
