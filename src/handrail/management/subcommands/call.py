"""Run a tool as a user.

The outputs go to standard output as JSON, and the message and hints to standard error. The exit status of a failure is
3 for input, 4 for access and 5 for runtime.
"""

import sys
from base64 import b64encode
from contextlib import nullcontext
from dataclasses import asdict
from pathlib import Path
from typing import Any

from django.core.management.base import BaseCommand, CommandError, CommandParser

from handrail.conf import setting
from handrail.management.catalogues import EXIT_STATUS, add_server, caller_for, tool_named
from handrail.management.lookups import active_user
from handrail.management.output import add_format, printable, write_json
from handrail.tools import Block, Failure, Outcome
from handrail.tools.pipeline import execute_json
from handrail.tools.results import as_text, reply_parts


def add_arguments(parser: CommandParser) -> None:
    parser.add_argument("tool")
    parser.add_argument("--user", required=True, metavar="USERNAME", help="The user whom the call acts as.")
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--json", metavar="ARGUMENTS", help="The arguments, as a JSON object.")
    source.add_argument("--file", metavar="PATH", help="A file that holds that object, or - for standard input.")
    parser.add_argument("--read-only", action="store_true", help="Refuse a tool that changes anything.")
    add_server(parser)
    add_format(parser, shorthand=False)


def run(
    command: BaseCommand,
    *,
    tool: str,
    user: str,
    json: str | None,
    file: str | None,
    read_only: bool,
    server: str | None,
    format: str,
    **_: Any,
) -> None:
    found, caller = tool_named(tool, server), caller_for(active_user(user), server, read_only=read_only)
    text = _read(file) if file is not None else "{}" if json is None else json
    outcome = execute_json(found, caller, text)
    if format == "json":
        write_json(command, _envelope(outcome))
    elif not isinstance(outcome, Failure):
        write_json(command, outcome.outputs)
        if notes := reply_parts(outcome)[:-1]:
            command.stderr.write(printable(as_text(notes)), style_func=str)
    if isinstance(outcome, Failure):
        advice = f"\nThe inputs are listed by: handrail describe {found.name}" * (outcome.category == "input")
        message = f"{found.name} failed ({outcome.category}). {outcome.message}{advice}"
        raise CommandError(printable(message), returncode=EXIT_STATUS[outcome.category])


def _read(path: str) -> bytes:
    limit = setting("MAX_BODY_BYTES")
    try:
        with nullcontext(sys.stdin.buffer) if path == "-" else Path(path).expanduser().open("rb") as source:
            data = source.read(limit + 1)
    except OSError as error:
        raise CommandError(f"Cannot read {path}: {error.strerror}.") from None
    if len(data) > limit:
        raise CommandError(f"The arguments may have {limit} bytes (MAX_BODY_BYTES).", returncode=EXIT_STATUS["input"])
    return data


def _envelope(outcome: Outcome) -> dict[str, Any]:
    shared = {"ok": outcome.ok, "message": outcome.message, "meta": outcome.meta}
    if isinstance(outcome, Failure):
        return shared | outcome.details()
    return shared | {"outputs": outcome.outputs, "hints": outcome.hints, "content": [*map(_block, outcome.content)]}


def _block(block: Block) -> dict[str, Any]:
    fields = asdict(block)
    if isinstance(fields.get("data"), bytes):
        fields["base64"] = b64encode(fields.pop("data")).decode()
    return {"type": type(block).__name__.removesuffix("Block").lower(), **fields}
