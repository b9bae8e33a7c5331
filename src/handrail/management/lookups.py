"""These functions find the users, servers and tools that a command line names."""

from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from django.contrib.auth import get_user_model
from django.core.management.base import CommandError

from handrail.db.users import user_named
from handrail.exceptions import CallError, Category
from handrail.mcp import Server, servers
from handrail.tools import ENTITIES_AS_HANDLES, Caller, Context, Invoker, Tool, registry
from handrail.tools.middleware import inside_middleware
from handrail.tools.wording import listed, nearest, quoted

T = TypeVar("T")
INVOKER = Invoker("cli", {ENTITIES_AS_HANDLES})
# Django ends a command that it cannot run with 1, and argparse with 2.
EXIT_STATUS: Mapping[Category, int] = {"input": 3, "access": 4, "runtime": 5}


def any_user(username: str) -> Any:
    if (user := user_named(username)) is None:
        raise CommandError(f"There is no user whose {get_user_model().USERNAME_FIELD} is {quoted(username)}.")
    return user


def active_user(username: str) -> Any:
    user = any_user(username)
    if not user.is_active:
        raise CommandError(f"The user {quoted(username)} is not active.")
    return user


def server_named(name: str | None) -> Server:
    """Return the server of this name or, without a name, the site's only server."""
    known = servers()
    if not known:
        raise CommandError('The site has no server. Define one in urls.py: Server("name", tools=[...]).')
    if name is None and len(known) > 1:
        raise CommandError(f"The site has several servers. Choose one with --server: {listed(known)}.")
    if name is not None and name not in known:
        raise CommandError(f"There is no server {quoted(name)}. {nearest(name, known, 'servers')}")
    return known[name or next(iter(known))]


def tools_of(server: str | None) -> list[Tool]:
    """Return one server's tools or, for ``None``, all of the site's. Several of those can share a name."""
    if server is not None:
        return list(server_named(server).catalogue().values())
    # A server may have tools that are not registered, such as those that an administrator added.
    served = [tool for one in servers().values() for tool in one.catalogue().values()]
    undisputed = set(registry)
    return list(dict.fromkeys([*registry.every(), *(tool for tool in served if tool.name not in undisputed)]))


def tool_named(name: str, server: str | None) -> Tool:
    tools = tools_of(server)
    match [tool for tool in tools if tool.name == name]:
        case [tool]:
            return tool
        case []:
            message = f"There is no tool {quoted(name)}. {nearest(name, sorted({t.name for t in tools}), 'tools')}"
        case several:
            places = [" and ".join(_servers_of(tool, {})) or tool.origin for tool in several]
            message = f"Several tools are named {name}, in {listed(places)}. Choose with --server, or rename one."
    raise CommandError(message, returncode=EXIT_STATUS["input"])


def caller_for(user: Any, server: str | None, *, read_only: bool = False, session: Mapping[str, Any]) -> Caller:
    return Caller(
        user=user, invoker=INVOKER, tools=_unambiguous(tools_of(server)), read_only=read_only, session=session
    )


def summaries(server: str | None, ctx: Context | None = None) -> list[dict[str, Any]]:
    """Return each tool's name, operation, servers and first line. With ``ctx``, keep those that it may call."""
    tools = tools_of(server)
    by_name = _unambiguous(tools)
    return [
        {
            "name": tool.name,
            "operation": tool.operation,
            "servers": _servers_of(tool, by_name),
            "summary": tool.definition(INVOKER).description.strip().partition("\n")[0],
        }
        for tool in sorted(tools, key=lambda one: one.name)
        if ctx is None or tool.permits(ctx)
    ]


def _unambiguous(tools: list[Tool]) -> dict[str, Tool]:
    claims = Counter(tool.name for tool in tools)
    return {tool.name: tool for tool in tools if claims[tool.name] == 1}


def _servers_of(tool: Tool, unambiguous: Mapping[str, Tool]) -> list[str]:
    """Return the servers that offer the tool. A variant counts, if nothing else claims the name."""
    theirs = {name: server.catalogue().get(tool.name) for name, server in servers().items()}
    return [name for name, one in theirs.items() if one is tool or (one and tool.name in unambiguous)]


def as_caller(caller: Caller, step: Callable[[Context], T]) -> T:
    """Run a step that asks what a caller may do, inside the site's middleware."""

    def run(inside: Caller) -> T:
        result = step(ctx := Context(inside))
        ctx.check_session()
        return result

    try:
        return inside_middleware(caller, run, lambda: Context.pages_of(caller.tools.values(), None))
    except CallError as error:
        raise CommandError(error.message, returncode=EXIT_STATUS[error.category]) from None
