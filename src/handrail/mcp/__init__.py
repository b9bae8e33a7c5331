"""This package is the MCP server. It imports the official SDK only with the first request."""

from handrail.mcp.app import APP_ONLY, App
from handrail.mcp.auth import Anonymous, Authenticator, Grant, Tokens, Unauthenticated, bearer
from handrail.mcp.catalogue import INVOKER, Catalogue
from handrail.mcp.protocol.jsonrpc import ProtocolError
from handrail.mcp.readers import Prompt, Resource, prompt, resource
from handrail.mcp.server import Server, servers
from handrail.mcp.transports.entrypoints import respond, result_of, serve_http, serve_stdio

Server.serve_http = serve_http

__all__ = [
    "APP_ONLY",
    "INVOKER",
    "Anonymous",
    "App",
    "Authenticator",
    "Catalogue",
    "Grant",
    "Prompt",
    "ProtocolError",
    "Resource",
    "Server",
    "Tokens",
    "Unauthenticated",
    "bearer",
    "prompt",
    "resource",
    "respond",
    "result_of",
    "serve_stdio",
    "servers",
]
