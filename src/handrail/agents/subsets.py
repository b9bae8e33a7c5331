"""Input schemas within the parts of JSON Schema that OpenAI's strict mode and Gemini take.

Neither has a way to say "any value" or "any keys". Such a value travels as ``{"_json": "JSON text"}``. Text, numbers
and booleans travel as themselves, so text is never taken for JSON.
"""

import json
from collections.abc import Iterator
from typing import Any, ClassVar

from handrail.tools.schema.json_schema import Schema, described
from handrail.tools.schema.shapes import kind_of

WRAPPED = "_json"
MAX_DEPTH = 8
MAX_CHOICES = 100

_ANNOTATIONS = ("description", "default", "title", "examples")
_STRUCTURE = ("type", "description", "title", "properties", "required", "additionalProperties", "items")


class Subset:
    """Rewrites one schema. A rule that the subset lacks goes into the description, and the pipeline enforces it."""

    keywords: ClassVar[tuple[str, ...]]
    formats: ClassVar[tuple[str, ...]]

    def __init__(self, root: Schema) -> None:
        self._definitions = root.get("$defs")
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
        for option in [*self._options(bare, depth), *[{"type": "null"}] * or_null]:
            if option not in options:
                options.append(option)
        description = _noted(node, {key: node[key] for key in ("default", "examples") if key in node})
        return self._union(options, description.get("description", ""))

    def _options(self, node: Schema, depth: int) -> Iterator[Schema]:
        """The alternatives that together take what ``node`` takes. None is itself a union."""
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
            yield self._whole(node)

    def _choices(self, node: Schema) -> Iterator[Schema]:
        choices = node["enum"] if "enum" in node else [node["const"]]
        rest = {key: value for key, value in node.items() if key not in ("enum", "const")}
        for kind in dict.fromkeys(map(kind_of, choices)):
            these = [choice for choice in choices if kind_of(choice) == kind]
            if kind in ("array", "object"):
                yield self._whole({"enum": these})
            elif kind == "null":
                yield {"type": "null"}
            elif len(these) <= MAX_CHOICES and all(map(self._allows, these)):
                yield self._plain(rest | {"type": kind}) | {"enum": these}
            else:
                yield self._plain(rest | {"type": kind, "enum": these})

    def _plain(self, node: Schema) -> Schema:
        keywords = (*self.keywords, "format") if node.get("format") in self.formats else self.keywords
        kept = {key: value for key, value in node.items() if key in ("type", "description", *keywords)}
        return _noted(kept, {key: value for key, value in node.items() if key not in (*_STRUCTURE, *keywords)})

    def _whole(self, node: Schema) -> Schema:
        if node == {"type": "object", "additionalProperties": True}:
            return _wrapper("The object, as JSON text.")
        needed = {"$defs": self._definitions} if '"$ref"' in _compact(node) else {}
        return _wrapper(f"The value, as JSON text that fits {_compact(node | needed)}")


class Strict(Subset):
    """OpenAI's strict mode. Every property is required, so null stands for one that is left out."""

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
        return _introduced(options[0] if len(options) == 1 else {"anyOf": options}, description)

    def _allows(self, choice: Any) -> bool:
        return "\\" not in _compact(choice)


class Gemini(Subset):
    """The OpenAPI subset of a Gemini function declaration's ``parameters``."""

    keywords = ("minimum", "maximum", "minItems", "maxItems")
    formats = ("date-time",)

    def _record(self, node: Schema, depth: int) -> Schema:
        properties = {name: self._convert(child, depth) for name, child in node["properties"].items()}
        required = {"required": node["required"]} if node.get("required") else {}
        return {"type": "object", "properties": properties, **required}

    def _union(self, options: list[Schema], description: str) -> Schema:
        first, *others = [one for one in options if one["type"] != "null"] or [_wrapper("The JSON text null.")]
        first = _introduced(first | {"nullable": True} if {"type": "null"} in options else first, description)
        # Some Gemini endpoints refuse any keyword beside anyOf.
        return {"anyOf": [first, *others]} if others else first

    def _allows(self, choice: Any) -> bool:
        return isinstance(choice, str) and choice != ""


def _wrapper(description: str) -> Schema:
    text = {"type": "string", "description": description}
    return {"type": "object", "properties": {WRAPPED: text}, "required": [WRAPPED]}


def _introduced(node: Schema, description: str) -> Schema:
    whole = f"{description} {node.get('description', '')}".strip()
    return node | {"description": whole} if whole else node


def _noted(node: Schema, rules: Schema) -> Schema:
    listed = ", ".join(f"{key}: {_compact(value)}" for key, value in rules.items())
    return described(node, f"({listed})") if rules else node


def _compact(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))
