"""The agents' invokers, and the transform that speaks a provider's subset of JSON Schema."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal, TypeAlias

from handrail.agents.subsets import WRAPPED, Gemini, Strict
from handrail.conf import setting
from handrail.exceptions import Path
from handrail.tools import (
    ENTITIES_AS_HANDLES,
    Context,
    Definition,
    InputError,
    Invoker,
    Tool,
    Transform,
    register_transform,
)
from handrail.tools.json_text import parse_json
from handrail.tools.schema.json_schema import publish
from handrail.tools.schema.shapes import Shape

Dialect: TypeAlias = Literal["plain", "strict", "gemini"]

STRICT_SCHEMAS = "strict_schemas"
GEMINI_SCHEMAS = "gemini_schemas"
INVOKERS: Mapping[Dialect, Invoker] = {
    "plain": Invoker("agent", {ENTITIES_AS_HANDLES}),
    "strict": Invoker("agent", {ENTITIES_AS_HANDLES, STRICT_SCHEMAS}),
    "gemini": Invoker("agent", {ENTITIES_AS_HANDLES, GEMINI_SCHEMAS}),
}

_UNKNOWN = Shape({})


@register_transform
class Dialects(Transform):
    """Nearest the caller, so that every other transform sees ordinary schemas and arguments."""

    order = -1000

    def applies(self, invoker: Invoker, tool: Tool) -> bool:
        # A tool's own ctx.call has no handles, and its arguments are not a model's.
        return invoker in (INVOKERS["strict"], INVOKERS["gemini"])

    def definition(self, definition: Definition, invoker: Invoker) -> Definition:
        subset = Strict if STRICT_SCHEMAS in invoker.capabilities else Gemini
        return replace(definition, input_schema=subset(publish(definition.input_schema, output=False)).schema)

    def arguments(self, ctx: Context, arguments: dict[str, Any]) -> dict[str, Any]:
        assert ctx.tool is not None
        sent = {name: value for name, value in arguments.items() if name not in ctx.tool.locked}
        return _members(ctx, ctx.tool.inputs.shape, sent, ()) | dict(ctx.tool.locked)


def _restored(ctx: Context, shape: Shape, value: Any, path: Path) -> Any:
    if len(path) > setting("MAX_NESTING"):
        return value  # Coercion refuses it.
    if isinstance(value, list):
        inner = shape.container(value, "array") or _UNKNOWN
        return [_restored(ctx, inner.item(index), item, (*path, index)) for index, item in enumerate(value)]
    if isinstance(value, float) and value.is_integer() and GEMINI_SCHEMAS in ctx.invoker.capabilities:
        # Gemini has one type of number, so an id can arrive as 42.0.
        return int(value) if abs(value) < 2**53 else value
    if not isinstance(value, dict):
        return value
    if value.keys() == {WRAPPED}:
        try:
            return parse_json(value[WRAPPED]) if isinstance(value[WRAPPED], str) else value[WRAPPED]
        except InputError as error:
            raise error.under(*path) from None
    given = {name: item for name, item in value.items() if item is not None}
    return _members(ctx, shape.container(given, "object") or shape.container(value, "object") or _UNKNOWN, value, path)


def _members(ctx: Context, shape: Shape, value: dict[str, Any], path: Path) -> dict[str, Any]:
    # A strict model cannot leave a property out. Its null must not replace a default, or clear a field.
    optional = shape.properties.keys() - shape.required if STRICT_SCHEMAS in ctx.invoker.capabilities else ()
    return {
        name: _restored(ctx, shape.properties.get(name, _UNKNOWN), item, (*path, name))
        for name, item in value.items()
        if item is not None or name not in optional
    }
