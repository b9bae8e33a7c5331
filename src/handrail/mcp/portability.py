"""What MCP clients need of a schema beyond what every caller does."""

from dataclasses import replace

from handrail.tools import Definition, Invoker, Tool, Transform
from handrail.tools.schemas import Schema, plain_optionals, rewrite

_ANNOTATIONS = {"title", "description", "default", "examples", "deprecated", "readOnly", "writeOnly"}
_ANY: list[Schema] = [
    {"type": "string"},
    {"type": "number"},
    {"type": "boolean"},
    {"type": "object"},
    # Listing the items' types again would never end without a $ref, which clients refuse. Every value fits this.
    {"type": "array", "items": {"minItems": 0}},
    {"type": "null"},
]


class SpelledOut(Transform):
    """Lists JSON's types where any value will do. Model providers may refuse a schema that names no type."""

    order = -1000

    def __init__(self, invoker: Invoker) -> None:
        self._invoker = invoker

    def applies(self, invoker: Invoker, tool: Tool) -> bool:
        return invoker == self._invoker

    def definition(self, definition: Definition, invoker: Invoker) -> Definition:
        return replace(
            definition,
            input_schema=plain_optionals(rewrite(definition.input_schema, _spell_out)),
            output_schema=rewrite(definition.output_schema, _spell_out),
        )


def _spell_out(node: Schema) -> Schema:
    if node.keys() <= _ANNOTATIONS:
        return node | {"anyOf": _ANY}
    if node.get("type") == "array" and "items" not in node:
        return node | {"items": {"anyOf": _ANY}}
    return node
