"""This module maps each MCP method to its handler."""

from collections.abc import Callable
from itertools import islice
from operator import attrgetter

from django.db import InterfaceError, OperationalError
from mcp_types.methods import CLIENT_REQUESTS, validate_client_request
from pydantic import ValidationError
from pydantic_core import to_json

from handrail.jobs.backend import has_workers
from handrail.mcp.dispatch import subscriptions, tasks
from handrail.mcp.dispatch.calls import Call, PromptGet, ResourceRead, ToolCall, find_reader, visible
from handrail.mcp.dispatch.client import has_answers
from handrail.mcp.dispatch.exchange import Exchange
from handrail.mcp.dispatch.tool_changes import tools_version
from handrail.mcp.protocol.formats import REVISIONS, SERVER_INFO_KEY, TASKS, icon_list
from handrail.mcp.protocol.jsonrpc import (
    FORBIDDEN,
    INTERNAL_ERROR,
    INVALID_PARAMS,
    METHOD_NOT_FOUND,
    Json,
    ProtocolError,
    present,
)
from handrail.mcp.readers import Reader
from handrail.notes import SESSION_SECONDS, Slot
from handrail.tools import AccessError, Context
from handrail.tools.client import LEVELS
from handrail.tools.pipeline import categorise, logger
from handrail.tools.schema.problems import problems_of
from handrail.tools.wording import quoted

MAX_COMPLETIONS = 100
UnitOfWork = bytes | Call | subscriptions.Listening


def begin(exchange: Exchange) -> UnitOfWork:
    """Return the request's result, or the work that will give it. Raises ``ProtocolError``."""
    method, params, revision = exchange.method, exchange.params, exchange.peer.revision
    if method in tasks.METHODS and revision.stateless:
        return tasks.METHODS[method](exchange)
    handler, offered = _METHODS.get(method, (None, None))
    if handler is None or (method, revision.name) not in CLIENT_REQUESTS or (offered and not offered(exchange)):
        status = 404 if revision.stateless else 200
        message = f"This server has no method {quoted(method)} at revision {revision.name}."
        raise ProtocolError(METHOD_NOT_FOUND, message, status=status)
    if not _is_plain(method, params):
        try:
            validate_client_request(method, revision.name, params)
        except ValidationError as error:
            problems = " ".join(f"{problem}." for problem in problems_of(error, {"params": params})[:5])
            raise ProtocolError(INVALID_PARAMS, f"This {method} request is malformed. {problems}") from None
    return handler(exchange)


def _is_plain(method: str, params: Json) -> bool:
    """Say whether this is a usual ``tools/call`` or ``tools/list``, which needs no more validation."""
    if method == "tools/call":
        named = type(params.get("name")) is str
        return named and type(params.get("arguments", params)) is dict and not has_answers(params)
    return method == "tools/list"


def as_protocol_error(error: Exception) -> ProtocolError:
    """Return the error for the client, and log an unexpected one."""
    if isinstance(error, ProtocolError):
        return error
    if isinstance(error, AccessError):
        return ProtocolError(FORBIDDEN, error.message, {"category": "access"})
    logger.error("An MCP request failed", exc_info=error)
    if isinstance(error, OperationalError | InterfaceError):
        message = "The site cannot use its database just now. Try again shortly. The details are in the site's log."
        return ProtocolError(INTERNAL_ERROR, message, status=503, headers={"Retry-After": "1"})
    message = f"The server failed with {type(error).__name__}. The details are in the site's log."
    return ProtocolError(INTERNAL_ERROR, message, status=500)


def code_of(error: Exception) -> int:
    """Return the code that ``as_protocol_error`` gives an error."""
    if isinstance(error, ProtocolError):
        return error.code
    return FORBIDDEN if isinstance(error, AccessError) else INTERNAL_ERROR


def wanted_levels(exchange: Exchange) -> tuple[str, ...]:
    """Return the log levels that the client wants."""
    peer = exchange.peer
    level = peer.log_level or (peer.session and _level_slot(exchange).read()) or "info"
    return LEVELS[LEVELS.index(level) :]


def is_wanted(notification: Json, levels: tuple[str, ...]) -> bool:
    return "level" not in notification or notification["level"] in levels


def _level_slot(exchange: Exchange) -> Slot:
    return Slot("log level", exchange.owner, exchange.peer.session)


def _introduction(exchange: Exchange) -> tuple[Json, Json]:
    """Return the server's identity and capabilities."""
    server = exchange.server
    extensions = {name: value for one in server.resources.values() for name, value in one.extensions.items()}
    extensions |= {name: {} for one in server.auth for name in one.extensions}
    if exchange.peer.revision.stateless and has_workers():
        extensions[TASKS] = {}
    capabilities = present(
        tools={"listChanged": True} if subscriptions.can_notify(exchange) else {},
        logging={},
        resources=({"subscribe": True} if subscriptions.are_offered(exchange) else {}) if server.resources else None,
        prompts={} if server.prompts else None,
        completions={} if _completes(exchange) else None,
        extensions=extensions or None,
    )
    info = present(name=server.name, title=server.title and str(server.title), version=str(server.version))
    info |= present(icons=icon_list(server.icons))
    return info, present(capabilities=capabilities, instructions=server.instructions and str(server.instructions))


def _initialize(exchange: Exchange) -> bytes:
    info, offer = _introduction(exchange)
    exchange.peer.tools_version = tools_version(exchange.server)
    return to_json({"protocolVersion": exchange.peer.revision.name, "serverInfo": info, **offer})


def _discover(exchange: Exchange) -> bytes:
    info, offer = _introduction(exchange)
    result = {"supportedVersions": list(REVISIONS), **offer, "_meta": {SERVER_INFO_KEY: info}}
    return exchange.encode(exchange.peer.revision.cacheable, result)


def _set_level(exchange: Exchange) -> bytes:
    if exchange.peer.session:
        _level_slot(exchange).write(exchange.params["level"], SESSION_SECONDS)
    return b"{}"


def _listing(exchange: Exchange, name: bytes, entries: bytes) -> bytes:
    if exchange.params.get("cursor"):
        raise ProtocolError(INVALID_PARAMS, "This server sends each list whole. Leave the cursor out.")
    revision = exchange.peer.revision
    meta = exchange.server.encoded_meta if revision.stateless else b""
    return b'{%b%b"%b":[%b]}' % (revision.cacheable, meta, name, entries)


def _list_tools(exchange: Exchange) -> bytes:
    return exchange.inside_middleware(lambda: _permitted_tools(exchange))


def _permitted_tools(exchange: Exchange) -> bytes:
    caller = exchange.caller()
    # A client asks for wider scopes only when a tool that it can see is refused.
    caller.read_only = caller.read_only and exchange.grant.step_up is None
    caller.tools = tools = exchange.granted_tools()
    entries = tools.encoded(ctx := Context(caller), shows_apps=exchange.peer.shows_apps)
    ctx.check_session()
    return _listing(exchange, b"tools", entries)


def _list_resources(exchange: Exchange) -> bytes:
    templates = exchange.method == "resources/templates/list"
    shown = [one for one in visible(exchange, exchange.server.resources).values() if bool(one.variables) == templates]
    name = b"resourceTemplates" if templates else b"resources"
    return _listing(exchange, name, b",".join(to_json(one.entry) for one in shown))


def _list_prompts(exchange: Exchange) -> bytes:
    shown = visible(exchange, exchange.server.prompts).values()
    return _listing(exchange, b"prompts", b",".join(to_json(one.entry) for one in shown))


def _complete(exchange: Exchange) -> bytes:
    server, params = exchange.server, exchange.params
    reference = params["ref"]
    reader: Reader
    if reference["type"] == "ref/prompt":
        reader = find_reader(exchange, server.prompts, reference["name"], "prompt")
    else:
        reader = find_reader(exchange, server.resources, reference["uri"], "resource")
    return exchange.inside_middleware(lambda: _completions(exchange, reader), reader.tool)


def _completions(exchange: Exchange, reader: Reader) -> bytes:
    params, argument = exchange.params, exchange.params["argument"]
    exchange.tools = exchange.granted_tools()
    ctx = Context(exchange.caller(), reader.tool)
    if refusal := reader.tool.refusal(ctx):
        raise ProtocolError(INVALID_PARAMS, refusal, {"category": "access"})
    others = (params.get("context") or {}).get("arguments") or {}
    try:
        values = list(islice(reader.completions(ctx, argument["name"], argument["value"], others), MAX_COMPLETIONS + 1))
    except Exception as error:
        known = categorise(error, reader.name)
        raise ProtocolError(INTERNAL_ERROR if known.category == "runtime" else INVALID_PARAMS, known.message) from None
    completion = {"values": values[:MAX_COMPLETIONS], "hasMore": len(values) > MAX_COMPLETIONS}
    return exchange.encode(exchange.peer.revision.complete, {"completion": completion})


def _completes(exchange: Exchange) -> bool:
    return bool(exchange.server.prompts or exchange.server.templates)


_has_resources = attrgetter("server.resources")
_has_prompts = attrgetter("server.prompts")

# Each method's handler, and the test of whether a server has the feature that it belongs to.
_METHODS: dict[str, tuple[Callable[[Exchange], UnitOfWork], Callable[[Exchange], object] | None]] = {
    "initialize": (_initialize, None),
    "server/discover": (_discover, None),
    "ping": (lambda exchange: b"{}", None),
    "logging/setLevel": (_set_level, None),
    "tools/list": (_list_tools, None),
    "tools/call": (ToolCall, None),
    "resources/list": (_list_resources, _has_resources),
    "resources/templates/list": (_list_resources, _has_resources),
    "resources/read": (ResourceRead, _has_resources),
    "resources/subscribe": (subscriptions.subscribe, subscriptions.are_offered),
    "resources/unsubscribe": (subscriptions.subscribe, subscriptions.are_offered),
    "subscriptions/listen": (subscriptions.Listening, subscriptions.can_notify),
    "prompts/list": (_list_prompts, _has_prompts),
    "prompts/get": (PromptGet, _has_prompts),
    "completion/complete": (_complete, _completes),
}
