"""JSON values and bytes, kept under handles."""

import json
from typing import Any

from handrail.exceptions import InputError
from handrail.handles.storage import Entry, HandleStorage, is_handle, new_handle, unknown_handle

VALUE_KINDS = ("json", "bytes")


class HandleStore:
    """One user's stored values. A bad, expired or foreign handle raises ``InputError``.

    With ``lock``, which is how a write tool gets ``ctx.handles``, a resolved handle is held until the call ends, so
    that parallel calls which extend one value all take effect.
    """

    def __init__(self, user: Any, *, lock: bool = False) -> None:
        self._shelf = HandleStorage(user)
        self._lock = lock

    def store(self, value: Any) -> str:
        handle = new_handle()
        self._shelf.add({handle: entry_of(value)})
        return handle

    def resolve(self, handle: str) -> Any:
        return value_of(self._shelf.read([handle], lock=self._lock).get(handle))

    def update(self, handle: str, value: Any) -> None:
        if not is_handle(handle) or not self._shelf.replace({handle: entry_of(value)}, kinds=VALUE_KINDS):
            raise InputError(unknown_handle())

    def delete(self, handle: str) -> None:
        """Forget a value. One that is gone already is no error."""
        self._shelf.remove([handle], kinds=VALUE_KINDS)

    def __contains__(self, handle: object) -> bool:
        return self._shelf.has(handle)


def dumps(value: Any) -> bytes:
    # The standard library refuses what is not JSON, where pydantic would turn a date into text that reads back as text.
    return json.dumps(value, allow_nan=False, ensure_ascii=False, separators=(",", ":")).encode(errors="surrogatepass")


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
    return entry.data if entry.kind == "bytes" else json.loads(entry.data)
