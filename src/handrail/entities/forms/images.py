"""Refusing a damaged image. Django's own check reads little more than the header, so it takes half of a JPEG."""

import mimetypes
from hashlib import sha256
from importlib.util import find_spec
from io import BytesIO
from typing import IO, Any

from django import forms
from django.core.files.storage import Storage

from handrail.entities.drafts.uploads import check_size
from handrail.entities.fields.base import Field
from handrail.entities.fields.form_data import kind_of
from handrail.entities.fields.registry import adapter_of
from handrail.images.running import DecodingError, run_decoder
from handrail.tools import InputError

KEPT_DIGESTS = 1000
_whole: set[bytes] = set()
"""The digests of images that were decoded. One file is checked when it is drafted, previewed, approved and saved."""


def takes_images(field: forms.Field, column: Field | None) -> bool:
    return kind_of(field) == "image" or (column is not None and adapter_of(column).kind == "image")


def require_whole_image(file: IO[Any]) -> bool:
    """Return whether Pillow knows the file's format, and raise ``InputError`` if it then cannot decode the file."""
    from PIL import Image, UnidentifiedImageError

    data = file.read()
    file.seek(0)
    if (digest := sha256(data).digest()) in _whole:
        return True
    try:
        reader = type(Image.open(file))
    except UnidentifiedImageError:
        return False
    except Exception as error:  # Each of Pillow's plugins has errors of its own.
        raise _refusal(error) from None
    finally:
        file.seek(0)
    try:
        run_decoder("verify", data, f"{reader.__module__}:{reader.__qualname__}")
    except DecodingError as error:
        raise _refusal(error) from None
    if len(_whole) >= KEPT_DIGESTS:
        _whole.clear()
    _whole.add(digest)
    return True


def is_unreadable_image(name: str, content: bytes) -> bool:
    """Return whether a file is named as a picture, and an image field would refuse its content."""
    kind = mimetypes.guess_type(name)[0] or ""
    if not kind.startswith("image/") or kind == "image/svg+xml" or find_spec("PIL") is None:
        return False
    try:
        return not require_whole_image(BytesIO(content))
    except InputError:
        return True


def require_whole_stored_image(field: forms.Field, storage: Storage, name: str) -> None:
    """Check a file that is in storage already, which a form would take unread."""
    if storage.exists(name):
        check_size(storage.size(name))
        with storage.open(name) as file:
            require_whole_image(file)
            try:
                field.to_python(file)
            except forms.ValidationError as error:
                raise InputError(" ".join(error.messages)) from None


def _refusal(reason: Exception) -> InputError:
    return InputError(
        f"This is not a valid image: it cannot be decoded to its end ({str(reason).rstrip('.')}). If the file was cut "
        "short, send all of it through file_upload_link. If it is too large, send one with fewer pixels."
    )
