"""The file that a field holds: in its storage, or as an upload that waits in a draft."""

from contextlib import suppress
from dataclasses import dataclass
from typing import IO, Any

from django.db.models import Model

from handrail.entities.drafts.bound import BoundDraft
from handrail.entities.drafts.changes import Changes, InlineChange, ValueChange
from handrail.entities.drafts.uploads import open_upload
from handrail.entities.fields.form_data import takes_file
from handrail.entities.fields.registry import adapter_of
from handrail.entities.fields.secrets import is_secret_key
from handrail.entities.policies.access import Access
from handrail.entities.policies.field_access import FieldAccess
from handrail.tools import InputError
from handrail.tools.wording import listed, quoted


@dataclass(frozen=True, slots=True)
class HeldFile:
    """A field's file. It is in ``storage``, unless ``upload`` is the handle under which it waits to be saved."""

    name: str
    storage: Any
    upload: str | None = None
    url: str | None = None
    """The address that the admin's page links to, if the file is saved and has one."""

    def open(self, user: Any) -> tuple[IO[bytes], int]:
        """Return the open file and its size in bytes."""
        if self.upload:
            file: Any = open_upload(user, self.upload, self.name)
            return file, file.size
        if not self.storage.exists(self.name):
            raise InputError(f"The site's storage has no file {quoted(self.name)}.")
        size = self.storage.size(self.name)
        return self.storage.open(self.name), size


def file_named(bound: BoundDraft, path: str) -> HeldFile:
    """Return the file of a visible field: ``photo``, or ``images.12.photo`` in a row of an inline."""
    draft = bound.draft
    if (inline := bound.inlines.holding(path)) is None:
        name = bound.resolve_field_name(path)
        if name in bound.inlines:
            raise InputError(f'{name} is an inline. Name a row by its id, and its field: "{name}.ID.FIELD".')
        return file_in(bound.access, bound.fields, name, draft.stored, draft.changes)
    row_id, _, name = path.removeprefix(f"{inline.name}.").rpartition(".")
    change = InlineChange.among(draft.changes).get(inline.name, InlineChange())
    rows = {key: change.change.get(key, {}) for key in inline.rows if key not in change.remove} | change.added
    if row_id not in rows:
        raise InputError(f'Write "{inline.name}.ID.FIELD". The ids are: {listed(rows) or "none"}.')
    name = inline.any_row.resolve_field_name(name)
    return file_in(bound.access, inline.any_row, name, inline.rows.get(row_id), rows[row_id])


def file_in(access: Access, fields: FieldAccess, name: str, stored: Model | None, changes: Changes) -> HeldFile:
    """Return the file of one row's field, with the row's unsaved changes. The row may be one of an inline."""
    column, change = fields.readable.get(name), ValueChange.among(changes).get(name)
    if not (adapter_of(column).is_file if column else name in fields.editable and takes_file(fields.editable[name])):
        raise InputError(f"{name} is not a file field. Read it with field_get_value.")
    # Other tools show only a file's name, so they need not treat it as a secret.
    if is_secret_key(name, fields.reveal):
        raise InputError(f"{name} is named as a secret, so its file is never read.")
    if change is not None:
        file_name = change.new
    else:
        file_name = adapter_of(column).read(stored) if column and stored is not None else None
    if not file_name:
        raise InputError(f"{name} has no file.")
    storage: Any = column and column.storage
    if change and change.upload:
        return HeldFile(file_name, storage, change.upload)
    url = None
    with suppress(NotImplementedError, ValueError):
        url = storage.url(file_name)
    if isinstance(stored, access.model):
        url = access.pages.file_url(stored, name, url)
    return HeldFile(file_name, storage, url=url)
