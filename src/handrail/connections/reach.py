"""This module finds out what a bearer token is good for."""

import logging
from functools import partial

from django.http import HttpRequest

from handrail.entities.policies.faults import faults_of
from handrail.mcp import INVOKER, Server, Tokens, servers
from handrail.mcp.oauth import OAuth
from handrail.models import Token
from handrail.tools import Caller, Context, Tool
from handrail.tools.middleware import inside_middleware
from handrail.tools.sessions import SomeKeys

logger = logging.getLogger("handrail")


def token_servers(*, agents: bool = False) -> list[Server]:
    """Return the servers that accept bearer tokens, or those that accept unattended agents."""
    kind = OAuth if agents else Tokens
    return [server for server in servers().values() if any(isinstance(one, kind) for one in server.auth)]


def reaches_no_tool(token: Token, request: HttpRequest | None = None) -> bool:
    """Return whether every call with this token is known to be refused. It need not be saved yet."""
    reached = token_servers(agents=bool(token.client_id))
    tools = [tool for server in reached for tool in server.catalogue().only(token.tools).values()]
    session = SomeKeys() if token.session is None else token.session
    caller = Caller(user=token.user, invoker=INVOKER, request=request, read_only=token.read_only, session=session)
    try:
        return inside_middleware(caller, partial(_are_refused, tools), lambda: Context.pages_of(tools, None))
    except Exception:
        # The client's own request may fare better, and a fault here must not keep anyone from ending the token.
        logger.debug("The tools of token %s are not known", token.pk, exc_info=True)
        return False


def _are_refused(tools: list[Tool], caller: Caller) -> bool:
    ctx = Context(caller)
    refused = not any(tool.permits(ctx) for tool in tools)
    ctx.check_session()
    return refused and not faults_of(ctx)
