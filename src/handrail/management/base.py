"""This module declares subcommands, and writes their output as tables for people or as JSON for scripts."""

import json
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any, TypeAlias

from django.core.management.base import BaseCommand, CommandParser
from django.utils import timezone
from pydantic_core import from_json

from handrail.tools.json_text import encoded

# Labels and names are other people's text, and a terminal would obey these.
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
Argument: TypeAlias = Callable[[CommandParser], object]
Run: TypeAlias = Callable[..., None]
SUBCOMMANDS: dict[str, tuple[Run, Sequence[Argument]]] = {}


def subcommand(name: str, *arguments: Argument) -> Callable[[Run], Run]:
    """Register a function of ``(command, **options)`` as a subcommand. Its docstring is the help."""
    return lambda run: SUBCOMMANDS.setdefault(name, (run, arguments))[0]


def argument(*names: str, **options: Any) -> Argument:
    return lambda parser: parser.add_argument(*names, **options)


FORMAT = argument("--format", choices=["text", "json"], default="text", help="For people (text) or scripts.")
JSON = argument("--json", action="store_const", const="json", dest="format", help="As --format json.")
SERVER = argument("--server", help="Only this server's tools, as it serves them. By default, all of the site's.")
READ_ONLY = argument("--read-only", action="store_true", help="Allow only tools that change nothing.")


def printable(text: str) -> str:
    return _CONTROLS.sub(lambda control: f"\\u{ord(control[0]):04x}", text)


def write_text(command: BaseCommand, text: str) -> None:
    encoding = _encoding(command)
    command.stdout.write(printable(text).encode(encoding, "backslashreplace").decode(encoding) + "\n")


def write_json(command: BaseCommand, value: Any) -> None:
    escaped = not _encoding(command).lower().startswith("utf")
    write_text(command, json.dumps(from_json(encoded(value)), indent=2, ensure_ascii=escaped))


def write_table(command: BaseCommand, rows: Iterable[Mapping[str, Any]], columns: Sequence[str], empty: str) -> None:
    cells = [[printable(_cell(row[column])) for column in columns] for row in rows]
    if not cells:
        write_text(command, empty)
        return
    lines = [[column.removesuffix("_at").replace("_", " ").upper() for column in columns], *cells]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    write_text(command, "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines))


def _cell(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, datetime):
        return f"{timezone.localtime(value) if timezone.is_aware(value) else value:%Y-%m-%d %H:%M}"
    text = ", ".join(value) if isinstance(value, list) else "" if value is None else str(value)
    return " ".join(text.split()) or "-"


def _encoding(command: BaseCommand) -> str:
    # Django's wrapper is itself a text stream in some versions, whose own encoding is None.
    return getattr(command.stdout._out, "encoding", None) or "utf-8"
