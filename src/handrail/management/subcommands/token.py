"""Issue a bearer token, and print it alone on standard output.

It is shown only this once. The token acts as the user, and can do no more than the user can.
"""

from typing import Any

from django.core.exceptions import ValidationError
from django.core.management.base import BaseCommand, CommandError, CommandParser

from handrail import tokens
from handrail.management.catalogues import tools_of
from handrail.management.lookups import active_user
from handrail.tools.wording import nearest, quoted


def add_arguments(parser: CommandParser) -> None:
    parser.add_argument("username")
    parser.add_argument("--name", default="", help="What the token is for. The history shows it beside each change.")
    parser.add_argument("--days", type=int, default=tokens.DEFAULT_DAYS, help="Days until it expires (%(default)s).")
    parser.add_argument("--read-only", action="store_true", help="Allow only tools that change nothing.")
    parser.add_argument(
        "--tool", action="append", dest="tools", metavar="TOOL", help="Allow only this tool. Repeat it for more."
    )


def run(
    command: BaseCommand, *, username: str, name: str, days: int, read_only: bool, tools: list[str] | None, **_: Any
) -> None:
    if tools:
        known = sorted({tool.name for tool in tools_of(None)})
        for tool in tools:
            if tool not in known:
                raise CommandError(f"There is no tool {quoted(tool)}. {nearest(tool, known, 'tools')}")
    try:
        _token, secret = tokens.issue(active_user(username), name=name, days=days, read_only=read_only, tools=tools)
    except ValidationError as error:
        problems = [f"--{field}: {' '.join(messages)}" for field, messages in error.message_dict.items()]
        raise CommandError("\n".join(problems)) from None
    command.stdout.write(secret)
