"""Delete the handles, history and proposals that have expired. Calls do this too, a few at a time."""

from typing import Any

from django.core.management.base import BaseCommand, CommandParser

from handrail.handles import expiry
from handrail.management.output import add_format, write_json, write_text


def add_arguments(parser: CommandParser) -> None:
    add_format(parser)


def run(command: BaseCommand, *, format: str, **_: Any) -> None:
    count = expiry.purge()
    if format == "json":
        write_json(command, {"deleted": count})
    else:
        write_text(command, f"Deleted {count} expired {'row' if count == 1 else 'rows'}.")
