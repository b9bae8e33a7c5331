"""FastMCP, stateless and with plain JSON replies, which is its set-up for several workers."""

from fastmcp import FastMCP
from fastmcp.server.auth import AccessToken, TokenVerifier, require_scopes

from benchmarks import works
from benchmarks.contenders.records import Offer, Sum, offer
from benchmarks.shop import tokens

issue_token = tokens.issue_token


class Verifier(TokenVerifier):
    async def verify_token(self, token):
        claims = await tokens.claims(token)
        return claims and AccessToken(**claims)


def read_product(id: int) -> Offer:
    """Read a product."""
    return offer(id)


# Async, which spares it the hop to a thread.
async def add(a: int, b: int) -> Sum:
    """Add two numbers."""
    return Sum(total=a + b)


def application(work):
    authenticated = works.WORKS[work].authenticated
    server = FastMCP("shop", auth=Verifier() if authenticated else None)
    for name, function in works.catalogue(work, read_product, add).items():
        server.tool(function, name=name, auth=require_scopes(works.permission_of(name)) if authenticated else None)
    return server.http_app(path="/mcp", stateless_http=True, json_response=True)
