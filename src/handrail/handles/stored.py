"""``Stored[T]``: an input or output that travels by handle."""

import base64
from dataclasses import replace
from typing import Annotated, Any, TypeVar

from pydantic import GetJsonSchemaHandler
from pydantic_core import CoreSchema, to_jsonable_python

from handrail.exceptions import DefinitionError, InputError, Path
from handrail.handles.storage import Entry, HandleStorage, is_handle, new_handle
from handrail.handles.store import entry_of, value_of
from handrail.tools.base import BaseTool, Invoker
from handrail.tools.context import Context
from handrail.tools.schema.json_schema import ENTITY, MARK, Schema, described, rewrite
from handrail.tools.schema.shapes import Shape
from handrail.tools.schema.signatures import Definition
from handrail.tools.transforms import Transform
from handrail.tools.wording import quoted

STORED = MARK + "stored"
_BYTES = "byte string"
T = TypeVar("T")


class _ByHandle:
    def __get_pydantic_json_schema__(self, core: CoreSchema, handler: GetJsonSchemaHandler) -> Schema:
        inner = handler.resolve_ref_schema(handler(core))
        if ENTITY in repr(inner):
            raise DefinitionError("An entity travels by a handle of its own. Take it out of Stored[...].")
        is_bytes = inner.get("format") in ("base64url", "binary")
        return {"type": "string", STORED: _BYTES if is_bytes else inner.get("type", "value")}


Stored = Annotated[T, _ByHandle()]
"""The function sees a ``T``. The caller sees a handle, and the value never enters the conversation."""


class StoredValues(Transform):
    order = 200

    def applies(self, invoker: Invoker, tool: BaseTool) -> bool:
        return STORED in tool.inputs.shape.all_marks | tool.outputs.shape.all_marks

    def definition(self, definition: Definition, invoker: Invoker) -> Definition:
        return replace(
            definition,
            input_schema=_describe(definition.input_schema, "Pass the handle of a stored {} from an earlier call."),
            output_schema=_describe(definition.output_schema, "The handle of a stored {}; handle_read shows it."),
        )

    def arguments(self, ctx: Context, arguments: dict[str, Any]) -> dict[str, Any]:
        assert ctx.tool is not None
        shape = ctx.tool.inputs.shape
        handles: list[str] = []
        shape.replace(arguments, STORED, lambda value, path, at: handles.append(str(value).strip()))
        entries = HandleStorage(ctx.user).read(handles)

        def resolve(value: Any, path: Path, at: Shape) -> Any:
            if isinstance(value, str) and is_handle(value.strip()):
                try:
                    return value_of(entries.get(value.strip()))
                except InputError as error:
                    ctx.refuse(path, error.message)
            elif all(STORED in option.marks or option.type == "null" for option in at.options):
                ctx.refuse(path, f"{quoted(value)} is not a handle. Pass the handle:… that an earlier call gave.")
            return value

        resolved: dict[str, Any] = shape.replace(arguments, STORED, resolve)
        return resolved

    def outputs(self, ctx: Context, outputs: dict[str, Any]) -> dict[str, Any]:
        assert ctx.tool is not None
        entries: dict[str, Entry] = {}

        def store(value: Any, path: Path, at: Shape) -> str:
            kind = next(option.marks[STORED] for option in at.options if STORED in option.marks)
            if kind == _BYTES and isinstance(value, str):
                value = base64.urlsafe_b64decode(value)
            elif not isinstance(value, bytes):
                value = to_jsonable_python(value, bytes_mode="base64")
            entries[handle := new_handle()] = entry = entry_of(value)
            ctx.hints.append(
                f"{handle} (output {'.'.join(map(str, path))}) is a stored {kind} of {len(entry.data)} bytes. "
                "Pass it to a tool that takes one, or page through it with handle_read."
            )
            return handle

        stored: dict[str, Any] = ctx.tool.outputs.shape.replace(outputs, STORED, store)
        HandleStorage(ctx.user).add(entries)
        return stored


def _describe(schema: Schema, sentence: str) -> Schema:
    def change(node: Schema) -> Schema:
        if STORED not in node:
            return node
        # Limits and defaults speak of the value, and a client would hold the handle to them.
        handle: Schema = {key: node[key] for key in ("type", "description") if key in node}
        return described(handle, sentence.format(node[STORED]))

    return rewrite(schema, change)
