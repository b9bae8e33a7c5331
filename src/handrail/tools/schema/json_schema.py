"""These functions make and rewrite JSON Schema, in the forms that real clients accept."""

import re
from collections.abc import Callable
from typing import Any, TypeAlias

Schema: TypeAlias = dict[str, Any]
MARK = "x-handrail-"
"""Keywords with this prefix tell transforms where to act. They are never published."""
ENTITY = MARK + "entity"
NUMERAL = MARK + "numeral"
_ONE = ("items", "additionalProperties", "propertyNames", "not", "contains")
_SEVERAL = ("anyOf", "oneOf", "allOf", "prefixItems")
_NAMED = ("properties", "patternProperties", "$defs")
_LOOKAROUND = re.compile(r"\(\?<?[=!]")
# JSON Schema's formats of these names are narrower than Python's values: they need an offset, or whole seconds.
_LOOSE_FORMATS = {"time": "ISO 8601 time.", "duration": "ISO 8601 duration.", "date-time": "ISO 8601 date and time."}


def rewrite(schema: Schema, change: Callable[[Schema], Schema]) -> Schema:
    """Return a copy of ``schema`` with ``change`` applied to every schema in it, innermost first."""
    return change(_map_children(schema, lambda child: rewrite(child, change)))


def _map_children(schema: Schema, change: Callable[[Schema], Schema]) -> Schema:
    copy = dict(schema)
    for key, value in schema.items():
        if key in _ONE and isinstance(value, dict):
            copy[key] = change(value)
        elif key in _SEVERAL:
            copy[key] = [change(child) for child in value]
        elif key in _NAMED:
            copy[key] = {name: change(child) for name, child in value.items()}
    return copy


def described(schema: Schema, sentence: str) -> Schema:
    """Return ``schema`` with ``sentence`` after its own description."""
    return {**schema, "description": f"{schema.get('description', '')} {sentence}".strip()}


def inline(schema: Schema) -> Schema:
    """Put each definition where it is used. Only a type that contains itself keeps a ``$ref``."""
    definitions = schema.get("$defs", {})
    recursive: list[str] = []

    def expand(node: Schema, inside: tuple[str, ...]) -> Schema:
        if "$ref" not in node:
            return _map_children(node, lambda child: expand(child, inside))
        name = node["$ref"].rpartition("/")[2]
        if name in inside or name in recursive:
            recursive.extend({name} - {*recursive})
            return node
        body = {key: value for key, value in definitions[name].items() if key != "title"}
        return expand(body | {key: value for key, value in node.items() if key != "$ref"}, (*inside, name))

    root = expand({key: value for key, value in schema.items() if key not in ("$defs", "title")}, ())
    # The list grows as it is read, since one recursive type can lead to another.
    kept = {name: expand(definitions[name], (name,)) for name in recursive}
    return root | {"$defs": kept} if kept else root


def plain_optionals(schema: Schema) -> Schema:
    """Show each optional input as its plain type. Leaving it out says the same as null, which is still accepted."""

    def change(node: Schema) -> Schema:
        if "properties" in node:
            required = node.get("required", ())
            node["properties"] = {
                name: child if name in required else _without_null(child) for name, child in node["properties"].items()
            }
        return node

    return rewrite(schema, change)


def _without_null(node: Schema) -> Schema:
    rest = {key: value for key, value in node.items() if key != "anyOf" and (key, value) != ("default", None)}
    options = [option for option in node.get("anyOf", ()) if option.get("type") != "null"]
    return options[0] | rest if len(options) == 1 else rest | ({"anyOf": options} if options else {})


def publish(schema: Schema, *, output: bool) -> Schema:
    """Drop what clients refuse or misread, and the marks."""

    def change(node: Schema) -> Schema:
        node = {key: value for key, value in node.items() if not key.startswith(MARK) and key != "discriminator"}
        if _LOOKAROUND.search(node.get("pattern", "")):
            del node["pattern"]
        if node.get("type") == "array" and "items" not in node:
            node["items"] = {}
        if node.get("format") in _LOOSE_FORMATS and (output or node["format"] != "date-time"):
            node = described(node, _LOOSE_FORMATS[node["format"]])
            del node["format"]
        return node

    return rewrite(schema, change)
