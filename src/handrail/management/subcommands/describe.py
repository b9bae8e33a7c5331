"""Show a tool's description, permission, inputs and outputs."""

import json
from typing import Any

from django.core.management.base import BaseCommand, CommandParser

from handrail.management.catalogues import INVOKER, add_server, tool_named
from handrail.management.output import add_format, write_json, write_table, write_text
from handrail.tools.schema.json_schema import Schema


def add_arguments(parser: CommandParser) -> None:
    parser.add_argument("tool")
    add_server(parser)
    add_format(parser)


def run(command: BaseCommand, *, tool: str, server: str | None, format: str, **_: Any) -> None:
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
    lines = {
        "Operation": ", ".join([found.operation, *(name.replace("_", " ") for name in traits if traits[name])]),
        "Permission": ", ".join([*found.permission.names, *["decided by a function"] * tested]) or "any active user",
        "Defined in": found.origin,
        "Locked": ", ".join(found.locked),
        "Meta": found.meta and json.dumps(found.meta, ensure_ascii=False),
    }
    write_text(command, f"{definition.name}: {definition.title}\n\n{definition.description}\n")
    write_text(command, "".join(f"{label}: {text}\n" for label, text in lines.items() if text))
    inputs = _rows(definition.input_schema, "input")
    write_table(command, inputs, ["input", "type", "required", "default", "description"], "It takes no inputs.")
    write_text(command, "")
    write_table(command, _rows(definition.output_schema, "output"), ["output", "type", "description"], "No outputs.")


def _rows(schema: Schema, heading: str) -> list[dict[str, Any]]:
    return [
        {
            heading: name,
            "type": _type(child),
            "required": name in schema.get("required", ()),
            "default": json.dumps(child["default"], ensure_ascii=False) if "default" in child else None,
            "description": child.get("description") or child.get("items", {}).get("description"),
        }
        for name, child in schema.get("properties", {}).items()
    ]


def _type(schema: Schema) -> str:
    if members := schema.get("anyOf") or schema.get("oneOf"):
        return " | ".join(dict.fromkeys(map(_type, members)))
    if "enum" in schema or "const" in schema:
        return " | ".join(json.dumps(one, ensure_ascii=False) for one in schema.get("enum") or [schema.get("const")])
    if schema.get("type") == "array":
        return f"list[{_type(schema['items'])}]"
    return str(schema.get("format") or schema.get("type") or ("object" if "$ref" in schema else "any"))
