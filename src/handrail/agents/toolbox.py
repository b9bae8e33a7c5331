"""Some tools and the user whom they act as: what every in-process agent is built on."""

from collections.abc import Iterable, Mapping
from copy import copy, deepcopy
from dataclasses import replace
from typing import Any, Self, TypedDict, Unpack

from asgiref.sync import sync_to_async
from django.http import HttpRequest

from handrail.agents.dialects import INVOKERS, Dialect
from handrail.tools import Caller, Client, Context, Definition, DefinitionError, Failure, Outcome, Tool, execute
from handrail.tools.connections import recycled_connections
from handrail.tools.failures import categorise
from handrail.tools.json_text import execute_json
from handrail.users import read_afresh

Arguments = Mapping[str, Any] | str | None
Tools = Iterable[Tool] | Mapping[str, Tool]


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
    """Any number of threads and tasks may share one. Each call reads the user and their permissions afresh."""

    def __init__(self, user: Any, tools: Tools, *, dialect: Dialect = "plain", **options: Unpack[Options]) -> None:
        if dialect not in INVOKERS:
            raise DefinitionError(f"The dialect is one of {', '.join(INVOKERS)}, not {dialect!r}.")
        if unknown := options.keys() - Options.__annotations__.keys():
            raise DefinitionError(f"There is no option {min(unknown)}. Use {', '.join(Options.__annotations__)}.")
        catalogue: dict[str, Tool] = {}
        for tool in tools.values() if isinstance(tools, Mapping) else tools:
            if not isinstance(tool, Tool):
                raise DefinitionError(f"{tool!r} is not a tool. Put @tool on the function, and unpack a list with *.")
            if catalogue.setdefault(tool.name, tool) is not tool:
                raise DefinitionError(f"An agent has two tools named {tool.name!r}. Rename one with .using(name=...).")
        self.dialect = dialect
        self.tools: Mapping[str, Tool] = {name: tool for name, tool in catalogue.items() if tool.for_models}
        self._caller = Caller(user=user, invoker=INVOKERS[dialect], tools=catalogue, **options)

    def acting_as(self, user: Any) -> Self:
        """The same tools and options, for another user."""
        other = copy(self)
        other._caller = replace(self._caller, user=user)
        return other

    def available(self) -> list[Definition]:
        """The tools that the user may call now."""
        with recycled_connections():
            ctx = Context(self._fresh())
            shown = [tool.definition(ctx.invoker) for tool in self.tools.values() if tool.permits(ctx)]
        # Providers' libraries edit schemas in place, and these are cached.
        return [replace(definition, input_schema=deepcopy(definition.input_schema)) for definition in shown]

    def call(self, name: str, arguments: Arguments = None) -> Outcome:
        """Run a tool with a model's arguments, a mapping or JSON text. A failure is returned, not raised."""
        with recycled_connections():
            try:
                caller = self._fresh()
                tool = Context(replace(caller, tools=self.tools)).find(name)
            except Exception as error:
                return Failure(categorise(error, name if name in self.tools else "The call"))
            if isinstance(arguments, str):
                # Some models send no text at all for a tool without inputs.
                return execute_json(tool, caller, arguments if arguments.strip() else "{}")
            return execute(tool, caller, arguments)

    async def aavailable(self) -> list[Definition]:
        return await sync_to_async(self.available)()

    async def acall(self, name: str, arguments: Arguments = None) -> Outcome:
        return await sync_to_async(self.call)(name, arguments)

    def _fresh(self) -> Caller:
        return replace(self._caller, user=read_afresh(self._caller.user))
