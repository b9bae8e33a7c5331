"""This module finds the images that a row or a changed value stands for, as far as the user may see them."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from django.db.models import Model

from handrail.entities.drafts.uploads import open_upload
from handrail.entities.fields.base import Field
from handrail.entities.fields.registry import adapter_of, model_fields
from handrail.entities.fields.rows import key_of, split_reference
from handrail.entities.policies.access import Access
from handrail.entities.policies.field_access import FieldAccess
from handrail.entities.policies.lookups import access_for
from handrail.tools import Context, InputError


def image_fields(fields: FieldAccess) -> list[str]:
    return [name for name, field in fields.readable.items() if adapter_of(field).kind == "image"]


def has_image_field(model: type[Model]) -> bool:
    return any(adapter_of(field).kind == "image" for field in model_fields(model).values())


def image_of(access: Access, row: Model) -> Any:
    """Return the first of a row's image files that the user may see, or ``None``."""
    name = next((name for name in image_fields(access.fields_like(row)) if getattr(row, name)), None)
    return name and access.pages.thumbnail_source(row, name)


def stored_images(ctx: Context, field: Field, shown: Any) -> Iterator[Any]:
    """Yield the files behind a value as it is shown: an image field's own, or those of the rows that it links to."""
    if adapter_of(field).kind == "image":
        if shown:
            yield field.attr_class(field.model(), field, shown)
    elif field.is_relation and has_image_field(field.related_model):
        for link in shown if isinstance(shown, list) else [shown]:
            label, row_id = (isinstance(link, dict) and split_reference(link["ref"] or "")) or ("", "")
            if (access := access_for(ctx, label)) and access.can("view"):
                rows = access.fetch([key_of(access.model, row_id)]).values()
                yield from filter(None, (image_of(access, row) for row in rows))


def uploaded_images(uploader: Any, field: Field, handle: str, name: str) -> Iterator[Any]:
    """Yield the image that waits under one of ``uploader``'s handles, unless that has expired."""
    if adapter_of(field).kind == "image":
        with suppress(InputError):
            yield open_upload(uploader, handle, name)
