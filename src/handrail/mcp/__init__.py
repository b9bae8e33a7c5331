"""The MCP server. Importing this is cheap: the official SDK loads with the first request."""

from handrail.mcp.app import APP_ONLY, App
from handrail.mcp.auth import Anonymous, Authenticator, Grant, Tokens, Unauthenticated, bearer
from handrail.mcp.catalogue import INVOKER, Catalogue
from handrail.mcp.jsonrpc import ProtocolError
from handrail.mcp.local import respond, result_of, serve_stdio
from handrail.mcp.prompts import Prompt, prompt
from handrail.mcp.resources import Resource, resource
from handrail.mcp.server import Server, servers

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
