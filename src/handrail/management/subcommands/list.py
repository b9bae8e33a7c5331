"""List the site's tools."""

from typing import Any

from django.core.management.base import BaseCommand, CommandParser

from handrail.management.catalogues import add_server, caller_for, summaries
from handrail.management.lookups import active_user
from handrail.management.output import add_format, write_json, write_table
from handrail.tools import Context


def add_arguments(parser: CommandParser) -> None:
    parser.add_argument("--user", metavar="USERNAME", help="Only the tools that this user may call.")
    add_server(parser)
    add_format(parser)


def run(command: BaseCommand, *, user: str | None, server: str | None, format: str, **_: Any) -> None:
    tools = summaries(server, None if user is None else Context(caller_for(active_user(user), server)))
    if format == "json":
        write_json(command, tools)
    else:
        write_table(command, tools, ["name", "operation", "servers", "summary"], "There are no tools.")
