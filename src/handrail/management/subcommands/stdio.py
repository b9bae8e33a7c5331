"""Serve MCP on standard input and output, as one user."""

import sys
from contextlib import redirect_stdout
from typing import Any

from django.core.management.base import BaseCommand, CommandParser

from handrail.management.lookups import active_user, server_named
from handrail.mcp import Grant, serve_stdio


def add_arguments(parser: CommandParser) -> None:
    parser.add_argument("--user", required=True, metavar="USERNAME", help="The user whom every call acts as.")
    parser.add_argument("--server", help="The server's name, if the site has several.")
    parser.add_argument("--read-only", action="store_true", help="Allow only tools that change nothing.")


def run(command: BaseCommand, *, user: str, server: str | None, read_only: bool, **_: Any) -> None:
    grant, served = Grant(active_user(user), name="stdio", read_only=read_only), server_named(server)
    # The transport takes the real standard output, and keeps prints off it by itself.
    with redirect_stdout(sys.__stdout__):
        serve_stdio(served, grant)
