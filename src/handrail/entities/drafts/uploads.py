"""This module keeps uploads under handles. Nothing reaches a field's storage before the save."""

import json
import mimetypes
from functools import cached_property
from io import BytesIO
from pathlib import PureWindowsPath
from typing import Any

from django.core.files import File
from django.core.files.uploadedfile import SimpleUploadedFile

from handrail.conf import setting
from handrail.handles.storage import Entry, HandleStorage, new_handle, unknown_handle
from handrail.tools import InputError

AWAITED, UPLOAD = "awaited", "upload"
"""The kinds of handle before and after the file has come."""
UNREADABLE = "unreadable"
"""The kind of an upload that is named as an image and cannot be read as one. Its link takes another file."""


class TooLarge(InputError):
    """A file is over the size limit."""


def check_size(size: int) -> None:
    if size > (limit := setting("MAX_UPLOAD_BYTES")):
        raise TooLarge(f"This file is too large. A file may have at most {limit} bytes (MAX_UPLOAD_BYTES).")


def upload_entry(name: str, content: bytes) -> Entry:
    check_size(len(content))
    # A Windows path also splits at "/", so this drops any folder, however it is written.
    spaced = " ".join(PureWindowsPath(name).name.split())
    base = "".join(letter for letter in spaced if letter.isprintable()).strip()
    if base in ("", ".", ".."):
        raise InputError('The file needs a name, such as "photo.jpg".')
    return Entry(UPLOAD, json.dumps(base).encode() + b"\n" + content)


def store_upload(user: Any, name: str, content: bytes) -> str:
    handle = new_handle()
    HandleStorage(user).add({handle: upload_entry(name, content)})
    return handle


def open_upload(user: Any, handle: str, name: str | None = None) -> SimpleUploadedFile:
    """Return a handle's file as a form takes it. Stored bytes need a name."""
    entry = HandleStorage(user).read([handle]).get(handle)
    if entry is None:
        raise InputError(unknown_handle())
    if entry.kind == AWAITED:
        raise InputError("No file has come to this handle's link yet. Upload one there, then try again.")
    if entry.kind not in (UPLOAD, UNREADABLE, "bytes"):
        raise InputError("This handle holds no file. Get one with file_upload_link.")
    header, _, content = (b'""', b"", entry.data) if entry.kind == "bytes" else entry.data.partition(b"\n")
    header, _, content = upload_entry(name or json.loads(header), content).data.partition(b"\n")
    name = json.loads(header)
    return SimpleUploadedFile(name, content, mimetypes.guess_type(str(name))[0] or "application/octet-stream")


class PendingFile(File):  # type: ignore[type-arg]
    """A drafted file on an instance. Its bytes are fetched only if a tool reads them."""

    def __init__(self, user: Any, handle: str, name: str) -> None:
        self._user, self._handle, self.name = user, handle, name

    @cached_property
    def file(self) -> BytesIO:  # type: ignore[override]
        return BytesIO(open_upload(self._user, self._handle, self.name).read())
