"""A transform that keeps ``tools/list`` short, since a model reads all of it in every conversation."""

from dataclasses import replace

from handrail.entities.display.budget import is_ready_made
from handrail.tools import Definition, Invoker, Transform
from handrail.tools.base import BaseTool
from handrail.tools.schema.json_schema import Schema, rewrite

_ALWAYS_LISTED = ("approval_url", "cursor", "job")
"""The optional outputs that a client must be ready for, since they mean that the call is not the end of the work."""


class Brevity(Transform):
    """Leaves out of the ready-made tools' MCP schemas what a model learns nothing from.

    That is an empty default, and the outputs that only some replies have. Those explain themselves where they appear,
    and most are the same for every tool. Every reply fits the short schema, which says that there may be more.
    """

    order = -900

    def applies(self, invoker: Invoker, tool: BaseTool) -> bool:
        return invoker.id == "mcp_server" and is_ready_made(tool)

    def definition(self, definition: Definition, invoker: Invoker) -> Definition:
        return replace(
            definition,
            input_schema=rewrite(definition.input_schema, _without_empty_default),
            output_schema=rewrite(_main_outputs(definition.output_schema), _without_description),
        )


def _without_empty_default(schema: Schema) -> Schema:
    return {key: value for key, value in schema.items() if key != "default" or value}


def _without_description(schema: Schema) -> Schema:
    return {key: value for key, value in schema.items() if key != "description"}


def _main_outputs(schema: Schema) -> Schema:
    listed = {*schema.get("required", ()), *_ALWAYS_LISTED}
    outputs = {name: output for name, output in schema["properties"].items() if name in listed}
    return {**schema, "properties": outputs, "additionalProperties": True}
