"""A dialect is the part of JSON Schema that a provider takes, such as OpenAI's strict mode or Gemini.

Neither of those can say "any value" or "any keys", so such a value travels as ``{"_json": "JSON text"}``. Text, numbers
and booleans travel as themselves, so text is never taken for JSON.
"""

import json
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import chain
from typing import Any, ClassVar, Literal, TypeAlias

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
from handrail.tools.schema.json_schema import Schema, described, publish
from handrail.tools.schema.shapes import Shape, kind_of

Dialect: TypeAlias = Literal["plain", "strict", "gemini"]

STRICT_SCHEMAS = "strict_schemas"
GEMINI_SCHEMAS = "gemini_schemas"
INVOKERS: Mapping[Dialect, Invoker] = {
    "plain": Invoker("agent", {ENTITIES_AS_HANDLES}),
    "strict": Invoker("agent", {ENTITIES_AS_HANDLES, STRICT_SCHEMAS}),
    "gemini": Invoker("agent", {ENTITIES_AS_HANDLES, GEMINI_SCHEMAS}),
}

_UNKNOWN = Shape({})
WRAPPED = "_json"
MAX_DEPTH = 8
MAX_CHOICES = 100
# These are OpenAI's limits on a whole schema. Its 120,000 characters also count the names of properties.
MAX_CHOICES_IN_ALL = 1000
MAX_CHOICE_CHARS = 100_000

_ANNOTATIONS = ("description", "default", "title", "examples")
_STRUCTURE = ("type", "description", "title", "properties", "required", "additionalProperties", "items")


@register_transform
class Dialects(Transform):
    """This transform converts to and from a dialect. It runs first, so that the others see ordinary arguments."""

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
        return _restore_members(ctx, ctx.tool.inputs.shape, sent, ()) | dict(ctx.tool.locked)


def _restore(ctx: Context, shape: Shape, value: Any, path: Path) -> Any:
    """Return the ordinary value for one that a model wrote in a dialect."""
    if len(path) > setting("MAX_NESTING"):
        return value  # Coercion refuses it.
    if isinstance(value, list):
        inner = shape.container(value, "array") or _UNKNOWN
        return [_restore(ctx, inner.item(index), item, (*path, index)) for index, item in enumerate(value)]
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
    return _restore_members(
        ctx, shape.container(given, "object") or shape.container(value, "object") or _UNKNOWN, value, path
    )


def _restore_members(ctx: Context, shape: Shape, value: dict[str, Any], path: Path) -> dict[str, Any]:
    # A strict model cannot leave a property out. Its null must not replace a default, or clear a field.
    optional = shape.properties.keys() - shape.required if STRICT_SCHEMAS in ctx.invoker.capabilities else ()
    return {
        name: _restore(ctx, shape.properties.get(name, _UNKNOWN), item, (*path, name))
        for name, item in value.items()
        if item is not None or name not in optional
    }


class Subset:
    """A subset rewrites one schema. A rule that it lacks goes into the description, and is still enforced."""

    keywords: ClassVar[tuple[str, ...]]
    formats: ClassVar[tuple[str, ...]]

    def __init__(self, root: Schema) -> None:
        self._definitions = root.get("$defs")
        self._listed: list[Any] = []
        self.schema = self._record(root, 0)

    def _record(self, node: Schema, depth: int) -> Schema:
        raise NotImplementedError

    def _union(self, options: list[Schema], description: str) -> Schema:
        raise NotImplementedError

    def _allows(self, choice: Any) -> bool:
        raise NotImplementedError

    def _convert(self, node: Schema, depth: int, *, or_null: bool = False) -> Schema:
        bare = {key: value for key, value in node.items() if key not in _ANNOTATIONS}
        options: list[Schema] = []
        for option in chain(self._options(bare, depth), [{"type": "null"}] if or_null else []):
            if option not in options:
                options.append(option)
        description = _with_rules(node, {key: node[key] for key in ("default", "examples") if key in node})
        return self._union(options, description.get("description", ""))

    def _options(self, node: Schema, depth: int) -> Iterator[Schema]:
        """Return the alternatives that together take what ``node`` takes. None is itself a union."""
        kind = node.get("type")
        if members := node.get("anyOf") or node.get("oneOf"):
            shared = {key: value for key, value in node.items() if key not in ("anyOf", "oneOf")}
            for member in members:
                yield from self._options(shared | member, depth)
        elif isinstance(kind, list):
            for one in kind:
                yield from self._options(node | {"type": one}, depth)
        elif "enum" in node or "const" in node:
            yield from self._choices(node)
        elif kind is None and "$ref" not in node:
            yield from ({"type": one} for one in ("string", "number", "boolean", "null"))
            yield _wrapper("A list or an object, as JSON text.")
        elif kind in ("string", "integer", "number", "boolean", "null"):
            yield self._plain(node)
        elif depth < MAX_DEPTH and kind == "array" and "prefixItems" not in node:
            yield self._plain(node) | {"items": self._convert(node.get("items", {}), depth + 1)}
        elif depth < MAX_DEPTH and node.get("properties") and not node.get("additionalProperties"):
            yield self._plain(node) | self._record(node, depth + 1)
        else:
            yield self._as_json_text(node)

    def _choices(self, node: Schema) -> Iterator[Schema]:
        choices = node["enum"] if "enum" in node else [node["const"]]
        rest = {key: value for key, value in node.items() if key not in ("enum", "const")}
        for kind in dict.fromkeys(map(kind_of, choices)):
            these = [choice for choice in choices if kind_of(choice) == kind]
            if kind in ("array", "object"):
                yield self._as_json_text({"enum": these})
            elif kind == "null":
                yield {"type": "null"}
            elif self._has_room_for(these) and all(map(self._allows, these)):
                self._listed += these
                yield self._plain(rest | {"type": kind}) | {"enum": these}
            else:
                yield self._plain(rest | {"type": kind, "enum": these})

    def _has_room_for(self, choices: list[Any]) -> bool:
        every = self._listed + choices
        fits = len(every) <= MAX_CHOICES_IN_ALL and len(_compact(every)) <= MAX_CHOICE_CHARS
        return fits and len(choices) <= MAX_CHOICES

    def _plain(self, node: Schema) -> Schema:
        keywords = (*self.keywords, "format") if node.get("format") in self.formats else self.keywords
        kept = {key: value for key, value in node.items() if key in ("type", "description", *keywords)}
        return _with_rules(kept, {key: value for key, value in node.items() if key not in (*_STRUCTURE, *keywords)})

    def _as_json_text(self, node: Schema) -> Schema:
        if node == {"type": "object", "additionalProperties": True}:
            return _wrapper("The object, as JSON text.")
        needed = {"$defs": self._definitions} if '"$ref"' in _compact(node) else {}
        return _wrapper(f"The value, as JSON text that fits {_compact(node | needed)}")


class Strict(Subset):
    """In OpenAI's strict mode every property is required, so null stands for one that is left out."""

    keywords = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "minItems", "maxItems")
    formats = ("date-time", "date", "email", "hostname", "ipv4", "ipv6", "uuid")

    def _record(self, node: Schema, depth: int) -> Schema:
        required = node.get("required", ())
        properties = {
            name: self._convert(child, depth)
            if name in required
            else described(self._convert(child, depth, or_null=True), "Null leaves it out.")
            for name, child in node["properties"].items()
        }
        return {"type": "object", "properties": properties, "required": [*properties], "additionalProperties": False}

    def _union(self, options: list[Schema], description: str) -> Schema:
        options = [one | {"additionalProperties": False} if one["type"] == "object" else one for one in options]
        return _with_description(options[0] if len(options) == 1 else {"anyOf": options}, description)

    def _allows(self, choice: Any) -> bool:
        return "\\" not in _compact(choice)


class Gemini(Subset):
    """Gemini takes an OpenAPI subset as a function's ``parameters``."""

    keywords = ("minimum", "maximum", "minItems", "maxItems")
    formats = ("date-time",)

    def _record(self, node: Schema, depth: int) -> Schema:
        properties = {name: self._convert(child, depth) for name, child in node["properties"].items()}
        required = {"required": node["required"]} if node.get("required") else {}
        return {"type": "object", "properties": properties, **required}

    def _union(self, options: list[Schema], description: str) -> Schema:
        first, *others = [one for one in options if one["type"] != "null"] or [_wrapper("The JSON text null.")]
        first = _with_description(first | {"nullable": True} if {"type": "null"} in options else first, description)
        # Some Gemini endpoints refuse any keyword beside anyOf.
        return {"anyOf": [first, *others]} if others else first

    def _allows(self, choice: Any) -> bool:
        return isinstance(choice, str) and choice != ""


def _wrapper(description: str) -> Schema:
    text = {"type": "string", "description": description}
    return {"type": "object", "properties": {WRAPPED: text}, "required": [WRAPPED]}


def _with_description(node: Schema, description: str) -> Schema:
    whole = f"{description} {node.get('description', '')}".strip()
    return node | {"description": whole} if whole else node


def _with_rules(node: Schema, rules: Schema) -> Schema:
    listed = ", ".join(f"{key}: {_compact(value)}" for key, value in rules.items())
    return described(node, f"({listed})") if rules else node


def _compact(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))
