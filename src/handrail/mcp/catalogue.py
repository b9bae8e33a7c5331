"""A server's tools, and their list on the wire."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from weakref import WeakKeyDictionary

from pydantic_core import to_json

from handrail.mcp.jsonrpc import present
from handrail.mcp.portability import SpelledOut
from handrail.tools import ENTITIES_AS_HANDLES, Context, Invoker, Tool, register_transform
from handrail.tools.catalogues import by_name
from handrail.tools.transforms import Plan

INVOKER = Invoker("mcp_server", {ENTITIES_AS_HANDLES})
register_transform(SpelledOut(INVOKER))


@dataclass(frozen=True, slots=True)
class Entry:
    """One tool in ``tools/list``."""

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
            inputSchema=definition.input_schema,
            outputSchema=definition.output_schema,
            annotations={
                "readOnlyHint": tool.operation == "read",
                "destructiveHint": tool.destructive,
                "idempotentHint": tool.idempotent,
                "openWorldHint": tool.open_world,
            },
            _meta=tool.meta or None,
        )
    )


class Catalogue(Mapping[str, Tool]):
    """Tools by name. It never changes, and it remembers its encoded lists, so keep one for as long as it is right."""

    __hash__ = object.__hash__

    def __init__(self, tools: Iterable[Tool]) -> None:
        self._tools = by_name(tools, "A server")
        # Tools that share a rule share its verdict, so a list asks about each rule once.
        rules: dict[object, int] = {}
        self._rule_of = [rules.setdefault((t.permission, t.operation), len(rules)) for t in self._tools.values()]
        self._judges = list(dict(zip(self._rule_of, self._tools.values(), strict=True)).values())
        self._list = lru_cache(maxsize=16)(self._join)
        self._part = lru_cache(maxsize=64)(self._select)

    def __getitem__(self, name: str) -> Tool:
        return self._tools[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._tools)

    def __len__(self) -> int:
        return len(self._tools)

    def only(self, names: Collection[str] | None) -> "Catalogue":
        """The named tools, or all of them for ``None``."""
        return self if names is None else self._part(frozenset([names] if isinstance(names, str) else names))

    def encoded(self, ctx: Context) -> bytes:
        """The entries of the tools that this caller may run, joined by commas."""
        if not self._judges:
            return b""
        # A change of transforms replaces every plan, so one plan stands for all.
        return self._list(tuple([tool.permits(ctx) for tool in self._judges]), self._judges[0].plan(INVOKER))

    def _join(self, verdicts: tuple[bool, ...], plan: Plan) -> bytes:
        ruled = zip(self._tools.values(), self._rule_of, strict=True)
        return b",".join([entry(tool).encoded for tool, rule in ruled if verdicts[rule]])

    def _select(self, names: frozenset[str]) -> "Catalogue":
        return Catalogue(tool for name, tool in self._tools.items() if name in names)
