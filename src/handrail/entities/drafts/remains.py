"""The remains of a delete are what the history keeps in order to undo it.

They hold every column, hidden and secret ones too, so they are stored as one encrypted text and are never shown.
"""

import base64
import json
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any

from cryptography.fernet import InvalidToken
from django.apps import apps
from django.core.exceptions import FieldDoesNotExist
from django.utils import timezone

from handrail.conf import setting
from handrail.db.raw_rows import Row, Table
from handrail.entities.fields.base import Field
from handrail.entities.fields.encryption import is_encrypted
from handrail.entities.fields.registry import adapter_of
from handrail.entities.fields.rows import id_of, type_of
from handrail.handles.store import cipher

_BYTES = "$bytes"


@dataclass(kw_only=True)
class TableRemains:
    """What one table has lost."""

    type: str
    link: str = ""
    """For the table that Django makes for a many-to-many field of ``type``, that field's name."""
    kinds: dict[str, str]
    """The kind of each field. A migration may change it, and the values may then no longer fit."""
    deleted: list[Row] = field(default_factory=list)
    altered: list[list[Row]] = field(default_factory=list)
    """For each row that stayed: its key, and the old and the new values of the fields that changed."""

    @classmethod
    def of(cls, table: Table) -> "TableRemains":
        kinds = {name: kind_of(each) for name, each in table.fields.items()}
        if not (owner := table.model._meta.auto_created):
            return cls(type=type_of(table.model), kinds=kinds)
        link = next(f for f in owner._meta.local_many_to_many if getattr(f.remote_field, "through", 0) is table.model)
        return cls(type=type_of(owner), link=link.name, kinds=kinds)

    def table(self, alias: str) -> Table | None:
        """Return the table, or ``None`` if the site no longer has it."""
        try:
            model: Any = apps.get_model(self.type)
            return Table(model._meta.get_field(self.link).remote_field.through if self.link else model, alias)
        except (LookupError, FieldDoesNotExist):
            return None


@dataclass(kw_only=True)
class Remains:
    """The rows that one write has deleted, and the relations to them that it has reset."""

    vendor: str
    """The kind of database, whose own form the values have."""
    roots: list[list[str]]
    """The type and id of each row that was deleted for its own sake. The others went with them."""
    tables: list[TableRemains]
    missing_files: list[str] = field(default_factory=list)
    """The names of the files that storage lacked even before the delete."""

    def pack(self) -> str:
        text = json.dumps(
            self, default=lambda v: {_BYTES: base64.b64encode(v).decode()} if type(v) is bytes else vars(v)
        )
        return cipher().encrypt(zlib.compress(text.encode())).decode()

    @classmethod
    def unpack(cls, token: str) -> "Remains | None":
        """Return the remains in a text, or ``None`` if it has none or the site no longer has its key."""
        try:
            text = zlib.decompress(cipher().decrypt(token))
        except InvalidToken:
            return None
        stored = json.loads(text, object_hook=lambda v: base64.b64decode(v[_BYTES]) if _BYTES in v else v)
        return cls(**stored | {"tables": [TableRemains(**table) for table in stored["tables"]]})

    def places(self, *, altered: bool = False) -> Iterator[tuple[str, str]]:
        """Yield the type and the id of each deleted row, or of each altered one. Links are left out."""
        for each in self.tables:
            if not each.link and (table := each.table("")) and each.kinds.keys() >= {*table.key_names}:
                rows = [key for key, _, _ in each.altered] if altered else each.deleted
                yield from ((each.type, id_of(table.model, table.pk_of(row))) for row in rows)


def kind_of(column: Field) -> str:
    """Return a name for the form in which the database holds a field's values."""
    while column.is_relation:
        column = column.target_field
    adapter = adapter_of(column)
    return ("text" if adapter.is_text else adapter.kind) + (", encrypted" if is_encrypted(column) else "")


def undo_deadline() -> datetime | None:
    """Return the time up to which deletes can no longer be undone, or ``None`` if the site sets no limit."""
    return None if (days := setting("UNDO_DAYS")) is None else timezone.now() - timedelta(days=days)
