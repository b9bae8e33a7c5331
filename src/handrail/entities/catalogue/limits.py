"""A transform that states, in each ready-made tool's schema, the limits that its types do not.

These are the limits that come from a setting, or that hold inside a value. They are sentences, since Gemini refuses
every tool if one schema has a large ``maxItems``.
"""

import csv
from dataclasses import replace

from handrail.conf import setting
from handrail.entities.display.budget import is_ready_made
from handrail.entities.fields.parsing import MAX_PATTERN, MAX_VALUES
from handrail.entities.fields.structures import MAX_JSON_KEYS
from handrail.entities.imports.headers import MAX_COLUMNS
from handrail.entities.imports.workbooks import MAX_CELLS, MAX_UNPACKED_BYTES
from handrail.entities.query.filters import MAX_DEPTH, MAX_LOOKUPS
from handrail.entities.query.paging import MAX_ORDER
from handrail.entities.query.search import MAX_SEARCH_WORDS
from handrail.entities.query.selection import MAX_RELATIONS
from handrail.jobs.backend import has_workers
from handrail.tools import Definition, Invoker, Transform
from handrail.tools.base import BaseTool
from handrail.tools.schema.json_schema import Schema, described

_OWNERS = {"filters": "entity_list", "values": "field_set_value"}


class StatedLimits(Transform):
    """Adds each limit to the description of the argument that can pass it."""

    order = 95

    def applies(self, invoker: Invoker, tool: BaseTool) -> bool:
        return is_ready_made(tool)

    def definition(self, definition: Definition, invoker: Invoker) -> Definition:
        schema = definition.input_schema
        arguments = {
            name: each if _is_explained_elsewhere(name, each, definition) else _with_limits(name, each)
            for name, each in schema.get("properties", {}).items()
        }
        return replace(definition, input_schema={**schema, "properties": arguments})


def _is_explained_elsewhere(name: str, schema: Schema, definition: Definition) -> bool:
    """Return whether an argument is described as another tool's, whose schema has its limits."""
    return name in _OWNERS and _OWNERS[name] in f"{schema.get('description')} {definition.description}"


def _with_limits(name: str, schema: Schema) -> Schema:
    items, words = f"{setting('MAX_LIST_LENGTH')} items", f"{MAX_SEARCH_WORDS} words"
    values = f"{items} a list, {setting('MAX_UPLOAD_BYTES')} bytes a file"
    rows = setting("MAX_JOB_ROWS" if has_workers() else "MAX_LIST_LENGTH")
    limits = {
        "filters": f"{MAX_LOOKUPS} lookups, {MAX_DEPTH} levels, {MAX_RELATIONS} relations or {MAX_JSON_KEYS} JSON keys "
        f"a path, {MAX_VALUES} values, {MAX_PATTERN} characters",
        "search": words,
        "query": words,
        "order": f"{MAX_ORDER} fields",
        "steps": f"{setting('MAX_STEPS')} steps",
        "text": f"{rows} rows, {MAX_COLUMNS} columns, {csv.field_size_limit()} characters a cell",
        "file": f"{rows} rows, {MAX_CELLS} cells, {MAX_UNPACKED_BYTES // 2**20} MiB unpacked",
        # Only an export's limit has no maximum of its own.
        "limit": f"{setting('MAX_EXPORT_ROWS')} rows",
        "value": values,
        "values": values,
    }
    if schema.keys() & {"maxItems", "maximum"}:
        return schema
    if name in limits:
        return described(schema, f"At most {limits[name]}.")
    return described(schema, f"At most {items}.") if schema.get("type") == "array" else schema
