"""``HandleStore`` keeps JSON values and bytes under handles, and ``Stored[T]`` passes them to and from tools."""

import base64
import json
from dataclasses import replace
from typing import Annotated, Any, TypeVar

from cryptography.fernet import Fernet, InvalidToken, MultiFernet
from django.conf import settings
from django.utils.crypto import salted_hmac
from pydantic_core import CoreSchema, to_jsonable_python

from handrail.exceptions import DefinitionError, InputError, Path
from handrail.handles.storage import Entry, HandleStorage, is_handle, new_handle, unknown_handle
from handrail.tools.base import BaseTool, Invoker
from handrail.tools.context import Context
from handrail.tools.schema.json_schema import ENTITY, MARK, Schema, described, rewrite
from handrail.tools.schema.shapes import Shape
from handrail.tools.schema.signatures import Definition
from handrail.tools.transforms import Transform
from handrail.tools.wording import quoted

VALUE_KINDS = ("json", "bytes", "encrypted")
STORED = MARK + "stored"
_BYTES = "byte string"
T = TypeVar("T")


class HandleStore:
    """A store holds one user's values. A bad, expired or foreign handle raises ``InputError``.

    With ``lock``, which is how a write tool gets ``ctx.handles``, a resolved handle is held until the call ends, so
    that parallel calls which extend one value all take effect.
    """

    def __init__(self, user: Any, *, lock: bool = False) -> None:
        self._storage = HandleStorage(user)
        self._lock = lock

    def store(self, value: Any) -> str:
        handle = new_handle()
        self._storage.add({handle: entry_of(value)})
        return handle

    def resolve(self, handle: str) -> Any:
        return value_of(self._storage.read([handle], lock=self._lock).get(handle))

    def update(self, handle: str, value: Any) -> None:
        if not is_handle(handle) or not self._storage.replace({handle: entry_of(value)}, kinds=VALUE_KINDS):
            raise InputError(unknown_handle())

    def delete(self, handle: str) -> None:
        """Forget a value. One that is gone already is no error."""
        self._storage.remove([handle], kinds=VALUE_KINDS)

    def __contains__(self, handle: object) -> bool:
        return self._storage.has(handle)


def dumps(value: Any) -> bytes:
    # The standard library refuses what is not JSON, where pydantic would turn a date into text that reads back as text.
    return json.dumps(value, allow_nan=False, ensure_ascii=False, separators=(",", ":")).encode(errors="surrogatepass")


def cipher() -> MultiFernet:
    """Return the cipher for sensitive values that Handrail stores. Its keys come from ``SECRET_KEY``."""
    secrets = (settings.SECRET_KEY, *settings.SECRET_KEY_FALLBACKS)
    keys = (salted_hmac("handrail.encryption", "records", secret, algorithm="sha256").digest() for secret in secrets)
    return MultiFernet([Fernet(base64.urlsafe_b64encode(key)) for key in keys])


def store_encrypted(user: Any, value: Any) -> str:
    """Store a JSON value that may be sensitive, and return its handle."""
    HandleStorage(user).add({(handle := new_handle()): Entry("encrypted", cipher().encrypt(dumps(value)))})
    return handle


def entry_of(value: Any) -> Entry:
    if isinstance(value, bytes | bytearray | memoryview):
        return Entry("bytes", bytes(value))
    return Entry("json", dumps(value))


def value_of(entry: Entry | None) -> Any:
    if entry is None:
        raise InputError(unknown_handle())
    if entry.kind not in VALUE_KINDS:
        what = "an entity; read it with field_get_value" if entry.kind == "entity" else "an upload for a file field"
        raise InputError(f"This handle holds no stored value. It stands for {what}.")
    if entry.kind == "encrypted":
        try:
            return json.loads(cipher().decrypt(entry.data))
        except InvalidToken:
            raise InputError(unknown_handle()) from None
    return entry.data if entry.kind == "bytes" else json.loads(entry.data)


class _ByHandle:
    """This annotation marks a ``Stored[T]`` in the schema."""

    def __get_pydantic_json_schema__(self, core: CoreSchema, handler: Any) -> Schema:
        inner = handler.resolve_ref_schema(handler(core))
        if ENTITY in repr(inner):
            raise DefinitionError("An entity travels by a handle of its own. Take it out of Stored[...].")
        is_bytes = inner.get("format") in ("base64url", "binary")
        return {"type": "string", STORED: _BYTES if is_bytes else inner.get("type", "value")}


Stored = Annotated[T, _ByHandle()]
"""The function sees a ``T``. The caller sees a handle, and the value never enters the conversation."""


class StoredValues(Transform):
    """This transform resolves ``Stored`` inputs and stores ``Stored`` outputs."""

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
