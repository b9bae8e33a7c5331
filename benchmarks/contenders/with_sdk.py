"""The official SDK, stateless and with plain JSON replies, which is its set-up for several workers."""

from functools import cache

from mcp.server.auth.middleware.auth_context import get_access_token
from mcp.server.auth.provider import AccessToken
from mcp.server.auth.settings import AuthSettings
from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError

from benchmarks import works
from benchmarks.contenders.records import Offer, Sum, offer
from benchmarks.shop import tokens

issue_token = tokens.issue_token
permission_of = cache(works.permission_of)


class Verifier:
    async def verify_token(self, token):
        claims = await tokens.claims(token)
        return claims and AccessToken(**claims)


def permitted(name):
    return permission_of(name) in get_access_token().scopes


class FilteringServer(MCPServer):
    async def list_tools(self):
        return [tool for tool in await super().list_tools() if permitted(tool.name)]


def read_product(id: int) -> Offer:
    """Read a product."""
    if not permitted("read_product"):
        raise ToolError("Not permitted.")
    return offer(id)


# Async, which spares it the hop to a thread.
async def add(a: int, b: int) -> Sum:
    """Add two numbers."""
    return Sum(total=a + b)


def application(work):
    auth = AuthSettings(issuer_url="http://127.0.0.1", resource_server_url=None)
    options = {"auth": auth, "token_verifier": Verifier()} if works.WORKS[work].authenticated else {}
    server = (FilteringServer if work == "permitted-tools" else MCPServer)("shop", log_level="WARNING", **options)
    for name, function in works.catalogue(work, read_product, add).items():
        server.add_tool(function, name=name)
    return server.streamable_http_app(stateless_http=True, json_response=True)
