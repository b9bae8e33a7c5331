"""How a worker makes a job's call as its caller: with their connection, its limits and its session keys."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from handrail.connections.listing import find, is_listed_kind
from handrail.entities.writes.origins import caller_from, origin_of, place_of
from handrail.jobs.client import JobClient
from handrail.mcp import servers
from handrail.tools import AccessError, Context, Invoker, Outcome, Tool, execute, registry

_COPIED = ("read_only", "allow_anonymous", "credential", "connection", "client_name", "server")


def place(ctx: Context) -> str:
    parts = place_of(origin_of(ctx))
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest() if parts else ""


def describe(ctx: Context) -> dict[str, Any] | None:
    """Return the caller as JSON, or ``None`` if it depends on something that only this process has."""
    assert ctx.tool is not None
    caller, origin = ctx.caller, origin_of(ctx, for_job=True)
    if origin is None or (not caller.middleware and caller.request is None):
        return None  # The code around the call has set up its tenant.
    if is_listed_kind(caller.connection) and origin.get("meta"):
        origin["meta"].pop("HTTP_AUTHORIZATION", None)  # Only a hash of such a token is ever stored.
    tools = {**caller.tools, ctx.tool.name: ctx.tool}
    homes: Mapping[str, str | None]
    if caller.server:
        if any(each.sets_state for each in servers()[caller.server].auth):
            return None  # So may the site's own authenticator, which needs the real request.
        homes = dict.fromkeys(tools, caller.server)
    else:
        catalogues = _catalogues()
        homes = {
            name: next((home for home, own in catalogues.items() if name in own and own[name] is tool), None)
            for name, tool in tools.items()
        }
    if None in homes.values():
        return None
    return {name: getattr(caller, name) for name in _COPIED} | {
        "origin": origin,
        "invoker": [caller.invoker.id, sorted(caller.invoker.capabilities)],
        "limited_to": None if caller.limited_to is None else sorted(caller.limited_to),
        "homes": homes,
        "reachable": list(caller.tools),
    }


def _catalogues() -> dict[str, Mapping[str, Tool]]:
    return {"": {name: registry[name] for name in registry}} | {name: s.catalogue() for name, s in servers().items()}


def run_tool(user: Any, call: dict[str, Any], client: JobClient) -> Outcome:
    """Make a stored call. The pipeline checks the user's rights as they are now."""
    stored, name, catalogues = call["caller"], client.job.tool, _catalogues()
    tools = {each: catalogues[home][each] for each, home in stored["homes"].items() if each in catalogues.get(home, ())}
    if name not in tools:
        raise AccessError(f"The site no longer offers {name}.")
    client.abilities = call["abilities"]
    caller = replace(
        caller_from(stored["origin"], user, "", None),
        **{each: stored[each] for each in _COPIED},
        invoker=Invoker(*stored["invoker"]),
        tools={each: tools[each] for each in stored["reachable"] if each in tools},
        limited_to=stored["limited_to"],
        client=client,
    )
    if is_listed_kind(caller.connection):
        if (connection := find(caller.connection)) is None:
            raise AccessError("The connection that started this job has ended.")
        caller.read_only |= not connection.can_write
        if connection.token is not None and (allowed := connection.token.tools) is not None:
            caller.limited_to = [each for each in allowed if caller.limited_to is None or each in caller.limited_to]
    return execute(tools[name], caller, call["arguments"])
