"""Serve MCP on standard input and output, as one user."""

from typing import Any

from django.core.management.base import BaseCommand, CommandError, CommandParser

from handrail.management.lookups import active_user, server_named
from handrail.mcp import Grant, Unauthenticated


def add_arguments(parser: CommandParser) -> None:
    parser.add_argument("--user", required=True, metavar="USERNAME", help="The user whom every call acts as.")
    parser.add_argument("--server", help="The server's name, if the site has several.")
    parser.add_argument("--read-only", action="store_true", help="Allow only tools that change nothing.")


def run(command: BaseCommand, *, user: str, server: str | None, read_only: bool, **_: Any) -> None:
    from handrail.mcp.stdio import serve

    def identify() -> Grant:
        try:
            return Grant(active_user(user), name="stdio", read_only=read_only)
        except CommandError as error:
            raise Unauthenticated(str(error)) from None

    active_user(user)
    serve(server_named(server), identify)
