"""These subcommands list, describe, run and serve tools."""

import json
import sys
from base64 import b64encode
from contextlib import closing, nullcontext, redirect_stdout
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

from django.core.management.base import BaseCommand, CommandError, CommandParser

from handrail.conf import setting
from handrail.management.base import (
    FORMAT,
    JSON,
    READ_ONLY,
    SERVER,
    argument,
    printable,
    subcommand,
    write_json,
    write_table,
    write_text,
)
from handrail.management.jobs import Bar
from handrail.management.lookups import (
    EXIT_STATUS,
    INVOKER,
    active_user,
    as_caller,
    caller_for,
    server_named,
    summaries,
    tool_named,
)
from handrail.management.sessions import session_arguments, session_of
from handrail.mcp import Grant, serve_stdio
from handrail.tools import Block, Failure, Outcome
from handrail.tools.pipeline import execute_json
from handrail.tools.results import as_text, reply_parts
from handrail.tools.schema.json_schema import Schema


@subcommand(
    "list",
    argument("--user", metavar="USERNAME", help="Only the tools that this user may call."),
    session_arguments,
    SERVER,
    FORMAT,
    JSON,
)
def list_tools(command: BaseCommand, *, user: str | None, server: str | None, format: str, **options: Any) -> None:
    """List the site's tools."""
    if user is None:
        tools = summaries(server)
    else:
        tools = as_caller(
            caller_for(active_user(user), server, session=session_of(options)), partial(summaries, server)
        )
    if format == "json":
        write_json(command, tools)
    else:
        write_table(command, tools, ["name", "operation", "servers", "summary"], "There are no tools.")


@subcommand("describe", argument("tool"), SERVER, FORMAT, JSON)
def describe(command: BaseCommand, *, tool: str, server: str | None, format: str, **_: Any) -> None:
    """Show a tool's description, permission, inputs and outputs."""
    found = tool_named(tool, server)
    definition = found.definition(INVOKER)
    traits = {"destructive": found.destructive, "idempotent": found.idempotent, "open_world": found.open_world}
    tested = found.permission.test is not None or found.object_permission is not None
    if format == "json":
        facts = {
            "name": definition.name,
            "title": definition.title,
            "description": definition.description,
            "operation": found.operation,
            **traits,
            "permissions": found.permission.names,
            "has_permission_function": tested,
            "locked": list(found.locked),
            "meta": found.meta,
            "input_schema": definition.input_schema,
            "output_schema": definition.output_schema,
        }
        write_json(command, facts)
        return
    rules = [*found.permission.names, "decided by a function"] if tested else found.permission.names
    lines = {
        "Operation": ", ".join([found.operation, *(name.replace("_", " ") for name in traits if traits[name])]),
        "Permission": ", ".join(rules) or "any active user",
        "Defined in": found.origin,
        "Locked": ", ".join(found.locked),
        "Meta": found.meta and json.dumps(found.meta, ensure_ascii=False),
    }
    write_text(command, f"{definition.name}: {definition.title}\n\n{definition.description}\n")
    write_text(command, "".join(f"{label}: {text}\n" for label, text in lines.items() if text))
    inputs = _schema_rows(definition.input_schema, "input")
    write_table(command, inputs, ["input", "type", "required", "default", "description"], "It takes no inputs.")
    write_text(command, "")
    write_table(
        command, _schema_rows(definition.output_schema, "output"), ["output", "type", "description"], "No outputs."
    )


def _schema_rows(schema: Schema, heading: str) -> list[dict[str, Any]]:
    return [
        {
            heading: name,
            "type": _type_name(child),
            "required": name in schema.get("required", ()),
            "default": json.dumps(child["default"], ensure_ascii=False) if "default" in child else None,
            "description": child.get("description") or child.get("items", {}).get("description"),
        }
        for name, child in schema.get("properties", {}).items()
    ]


def _type_name(schema: Schema) -> str:
    if members := schema.get("anyOf") or schema.get("oneOf"):
        return " | ".join(dict.fromkeys(map(_type_name, members)))
    if "enum" in schema or "const" in schema:
        return " | ".join(json.dumps(one, ensure_ascii=False) for one in schema.get("enum") or [schema.get("const")])
    if schema.get("type") == "array":
        return f"list[{_type_name(schema['items'])}]"
    return str(schema.get("format") or schema.get("type") or ("object" if "$ref" in schema else "any"))


def _add_arguments_source(parser: CommandParser) -> None:
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--json", metavar="ARGUMENTS", help="The arguments, as a JSON object.")
    source.add_argument("--file", metavar="PATH", help="A file that holds that object, or - for standard input.")


@subcommand(
    "call",
    argument("tool"),
    argument("--user", required=True, metavar="USERNAME", help="The user whom the call acts as."),
    _add_arguments_source,
    argument("--read-only", action="store_true", help="Refuse a tool that changes anything."),
    session_arguments,
    SERVER,
    FORMAT,
)
def call(
    command: BaseCommand,
    *,
    tool: str,
    user: str,
    json: str | None,
    file: str | None,
    read_only: bool,
    server: str | None,
    format: str,
    **options: Any,
) -> None:
    """Run a tool as a user.

    The outputs go to standard output as JSON, and the message and hints to standard error. The exit status of a failure
    is 3 for input, 4 for access and 5 for runtime.
    """
    found = tool_named(tool, server)
    caller = caller_for(active_user(user), server, read_only=read_only, session=session_of(options))
    text = _read_arguments(file) if file is not None else "{}" if json is None else json
    with closing(Bar(command)) as caller.client:
        outcome = execute_json(found, caller, text)
    if format == "json":
        write_json(command, _outcome_json(outcome))
    elif not isinstance(outcome, Failure):
        write_json(command, outcome.outputs)
        if notes := reply_parts(outcome)[:-1]:
            command.stderr.write(printable(as_text(notes)), style_func=str)
    if isinstance(outcome, Failure):
        advice = f"\nThe inputs are listed by: handrail describe {found.name}" if outcome.category == "input" else ""
        message = f"{found.name} failed ({outcome.category}). {outcome.message}{advice}"
        raise CommandError(printable(message), returncode=EXIT_STATUS[outcome.category])


def _read_arguments(path: str) -> bytes:
    limit = setting("MAX_BODY_BYTES")
    try:
        with nullcontext(sys.stdin.buffer) if path == "-" else Path(path).expanduser().open("rb") as source:
            data = source.read(limit + 1)
    except OSError as error:
        raise CommandError(f"Cannot read {path}: {error.strerror}.") from None
    if len(data) > limit:
        raise CommandError(f"The arguments may have {limit} bytes (MAX_BODY_BYTES).", returncode=EXIT_STATUS["input"])
    return data


def _outcome_json(outcome: Outcome) -> dict[str, Any]:
    shared = {"ok": outcome.ok, "message": outcome.message, "meta": outcome.meta}
    if isinstance(outcome, Failure):
        return shared | outcome.details()
    return shared | {
        "outputs": outcome.outputs,
        "hints": outcome.hints,
        "content": [*map(_block_json, outcome.content)],
    }


def _block_json(block: Block) -> dict[str, Any]:
    fields = asdict(block)
    if isinstance(fields.get("data"), bytes):
        fields["base64"] = b64encode(fields.pop("data")).decode()
    return {"type": type(block).__name__.removesuffix("Block").lower(), **fields}


@subcommand(
    "stdio",
    argument("--user", required=True, metavar="USERNAME", help="The user whom every call acts as."),
    argument("--server", help="The server's name, if the site has several."),
    READ_ONLY,
    session_arguments,
)
def stdio(command: BaseCommand, *, user: str, server: str | None, read_only: bool, **options: Any) -> None:
    """Serve MCP on standard input and output, as one user."""
    grant = Grant(active_user(user), name="stdio", read_only=read_only, session=session_of(options))
    served = server_named(server)
    # The transport takes the real standard output, and keeps prints off it by itself.
    with redirect_stdout(sys.__stdout__):
        serve_stdio(served, grant)
