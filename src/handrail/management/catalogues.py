"""The tools that the command line reaches, and the caller that it is."""

from collections.abc import Mapping
from typing import Any

from django.core.management.base import CommandError, CommandParser

from handrail.management.lookups import server_named
from handrail.mcp import servers
from handrail.tools import ENTITIES_AS_HANDLES, Caller, Invoker, Tool, registry
from handrail.tools.errors import Category
from handrail.tools.wording import listed, nearest, quoted

INVOKER = Invoker("cli", {ENTITIES_AS_HANDLES})
# Django ends a command that it cannot run with 1, and argparse with 2.
EXIT_STATUS: Mapping[Category, int] = {"input": 3, "access": 4, "runtime": 5}


def add_server(parser: CommandParser) -> None:
    parser.add_argument("--server", help="Only this server's tools, as it serves them. By default, all of the site's.")


def catalogue(server: str | None) -> Mapping[str, Tool]:
    if server is not None:
        return server_named(server).catalogue()
    # A server may have tools that are not registered, such as those that an administrator added.
    served = {name: tool for one in reversed([*servers().values()]) for name, tool in one.catalogue().items()}
    return {name: tool for name, tool in served.items() if name not in registry} | dict(registry)


def tool_named(name: str, tools: Mapping[str, Tool]) -> Tool:
    if name in tools:
        return tools[name]
    if claims := registry.disputes().get(name):
        message = f"Several tools are named {name}: {listed(claims)}. Choose with --server, or rename one."
    else:
        message = f"There is no tool {quoted(name)}. {nearest(name, sorted(tools), 'tools')}"
    raise CommandError(message, returncode=EXIT_STATUS["input"])


def caller_for(user: Any, tools: Mapping[str, Tool], *, read_only: bool = False) -> Caller:
    return Caller(user=user, invoker=INVOKER, tools=tools, read_only=read_only)


def summaries(tools: Mapping[str, Tool]) -> list[dict[str, Any]]:
    """Each tool's name, operation, servers and the first line of its description, in order of name."""
    served = {name: server.catalogue() for name, server in servers().items()}
    return [
        {
            "name": name,
            "operation": tools[name].operation,
            "servers": [server for server, theirs in served.items() if name in theirs],
            "summary": tools[name].definition(INVOKER).description.strip().partition("\n")[0],
        }
        for name in sorted(tools)
    ]
