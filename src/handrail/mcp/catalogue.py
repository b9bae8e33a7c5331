"""This module holds a server's tools, and encodes them for ``tools/list``."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from weakref import WeakKeyDictionary

from pydantic_core import to_json

from handrail.mcp.protocol.formats import icon_list
from handrail.mcp.protocol.jsonrpc import present
from handrail.tools import ENTITIES_AS_HANDLES, Context, Definition, Invoker, Tool, Transform, register_transform
from handrail.tools.pipeline import logger
from handrail.tools.schema.json_schema import Schema, plain_optionals, rewrite
from handrail.tools.tool import by_name
from handrail.tools.transforms import Plan

INVOKER = Invoker("mcp_server", {ENTITIES_AS_HANDLES})
_HEADER = "x-mcp-header"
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


class ExplicitTypes(Transform):
    """This transform lists JSON's types where any value will do. Providers may refuse a schema without a type."""

    order = -1000

    def applies(self, invoker: Invoker, tool: Tool) -> bool:
        return invoker == INVOKER

    def definition(self, definition: Definition, invoker: Invoker) -> Definition:
        return replace(
            definition,
            input_schema=plain_optionals(rewrite(definition.input_schema, _add_types)),
            output_schema=rewrite(definition.output_schema, _add_types),
        )


def _add_types(node: Schema) -> Schema:
    if node.keys() <= _ANNOTATIONS:
        return node | {"anyOf": _ANY}
    if node.get("type") == "array" and "items" not in node:
        return node | {"items": {"anyOf": _ANY}}
    return node


register_transform(ExplicitTypes())


@dataclass(frozen=True, slots=True)
class Entry:
    """An entry is one tool in ``tools/list``."""

    plan: Plan
    encoded: bytes
    mirrors_headers: bool


_entries: WeakKeyDictionary[Tool, Entry] = WeakKeyDictionary()


def entry(tool: Tool) -> Entry:
    known = _entries.get(tool)
    if known is None or not known.plan.is_current:
        plan = tool.plan(INVOKER)
        encoded = _encode(tool, plan)
        known = _entries[tool] = Entry(plan, encoded, b'"x-mcp-header"' in encoded)
    return known


def _encode(tool: Tool, plan: Plan) -> bytes:
    definition = plan.definition
    return to_json(
        present(
            name=tool.name,
            title=definition.title,
            description=definition.description,
            inputSchema=_with_valid_headers(tool, definition.input_schema),
            outputSchema=definition.output_schema,
            annotations={
                "readOnlyHint": tool.operation == "read",
                "destructiveHint": tool.destructive,
                # The protocol gives this hint no meaning for a read.
                **({} if tool.operation == "read" else {"idempotentHint": tool.idempotent}),
                "openWorldHint": tool.open_world,
            },
            icons=icon_list(tool.icons),
            _meta=tool.meta or None,
        )
    )


def _with_valid_headers(tool: Tool, schema: Schema) -> Schema:
    """Return the schema without any ``x-mcp-header`` if one is invalid, since clients must drop such a tool."""
    from mcp.shared.inbound import find_invalid_x_mcp_header

    if (fault := find_invalid_x_mcp_header(schema)) is None:
        return schema
    logger.warning("%s is listed without its %s annotations: %s", tool.name, _HEADER, fault)
    return rewrite(schema, lambda node: {key: value for key, value in node.items() if key != _HEADER})


class Catalogue(Mapping[str, Tool]):
    """A catalogue maps names to tools. It never changes and caches its encoded lists, so reuse it."""

    __hash__ = object.__hash__

    def __init__(self, tools: Iterable[Tool]) -> None:
        self._tools = by_name(tools, "A server")
        # Tools that share a rule get the same answer, so a list asks about each rule once.
        rules: dict[object, int] = {}
        self._rule_of = [rules.setdefault((t.permission, t.operation), len(rules)) for t in self._tools.values()]
        self._one_per_rule = list(dict(zip(self._rule_of, self._tools.values(), strict=True)).values())
        self._list = lru_cache(maxsize=16)(self._join)
        self._part = lru_cache(maxsize=64)(self._select)

    def __getitem__(self, name: str) -> Tool:
        return self._tools[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._tools)

    def __len__(self) -> int:
        return len(self._tools)

    def only(self, names: Collection[str] | None) -> "Catalogue":
        """Return the named tools, or all of them for ``None``."""
        return self if names is None else self._part(frozenset([names] if isinstance(names, str) else names))

    def encoded(self, ctx: Context, *, shows_apps: bool = True) -> bytes:
        """Return the entries of the tools that this caller may run, joined by commas.

        A client that shows no Apps would offer their pages' tools to its model, so it does not get those.
        """
        if not (tools := self._one_per_rule):
            return b""
        # A change of transforms replaces every plan, so one plan is enough for the cache key.
        return self._list(tuple([tool.permits(ctx) for tool in tools]), shows_apps, tools[0].plan(INVOKER))

    def _join(self, allowed: tuple[bool, ...], shows_apps: bool, plan: Plan) -> bytes:
        ruled = zip(self._tools.values(), self._rule_of, strict=True)
        shown = [tool for tool, rule in ruled if allowed[rule] and (shows_apps or tool.visible_to_llm)]
        return b",".join([entry(tool).encoded for tool in shown])

    def _select(self, names: frozenset[str]) -> "Catalogue":
        return Catalogue(tool for name, tool in self._tools.items() if name in names)
