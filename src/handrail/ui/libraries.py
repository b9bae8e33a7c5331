"""The exposed models that hold images, and the relations that lead to them, as one user sees them."""

from collections.abc import Iterable

from django.db.models import ImageField, Model

from handrail.entities.drafts.bound import BoundDraft
from handrail.entities.fields.rows import model_fields, reference_to
from handrail.entities.forms.row_editor import RowEditor
from handrail.entities.policies.access import Access, access_by_type, access_to, accesses, unless_broken
from handrail.entities.policies.field_access import FieldAccess
from handrail.tools import Context, InputError
from handrail.tools.wording import listed


def _image_fields(fields: FieldAccess) -> list[str]:
    return [name for name, field in fields.readable.items() if isinstance(field, ImageField)]


def is_library(access: Access | None) -> bool:
    return (
        access is not None
        and any(isinstance(field, ImageField) for field in model_fields(access.model).values())
        and access.can("view")
        and any(map(_image_fields, access.sampled_fields))
    )


def _is_working_library(access: Access) -> bool:
    return unless_broken(access.ctx, access.model, lambda: is_library(access), default=False)


def library_named(ctx: Context, type: str | None) -> Access:
    """The type's library, or the only one that there is."""
    if type:
        access = access_by_type(ctx, type)
        access.require("view")
        if is_library(access):
            return access
    libraries = {access.type: access for access in accesses(ctx) if _is_working_library(access)}
    if not type and len(libraries) == 1:
        return next(iter(libraries.values()))
    fault = f"{access.type} has no image field." if type else "Pass a type, or an entity."
    raise InputError(f"{fault} The types with images: {listed(sorted(libraries)) or 'none'}.", path="type")


def relation_named(bound: BoundDraft, field: str | None) -> tuple[str, Access]:
    """The relation to images that ``field`` means, or the only one that there is, and its library."""
    bound.require_write()
    fields = bound.fields
    related = {
        name: access_to(bound.ctx, column.related_model)
        for name, column in fields.readable.items()
        if column.is_relation and name in fields.editable
    }
    libraries = {name: access for name, access in related.items() if access and _is_working_library(access)}
    if not field and len(libraries) == 1:
        return next(iter(libraries.items()))
    fault = "Name the field to choose for."
    if field:
        try:
            name = bound.resolve_field_name(field)
            if name in libraries:
                return name, libraries[name]
            if name in fields.readable:
                RowEditor(bound.access, fields, bound.draft.stored, {}).require_editable(name)
        except InputError as error:
            raise error.under("field") from None
        fault = f"{name} is not a relation to images that you may see."
    raise InputError(f"{fault} The fields that take images: {listed(libraries) or 'none'}.", path="field")


def previews_of(access: Access, rows: Iterable[Model]) -> dict[str, bytes]:
    """By reference, a thumbnail of the first visible image of each row. See ``thumbnails``."""
    from handrail.ui.thumbnails import thumbnails

    files = {}
    for row in rows:
        visible = [getattr(row, name) for name in _image_fields(access.fields_like(row))]
        files[str(reference_to(row))] = next(filter(None, visible), None)
    blank = {ref: b"" for ref, file in files.items() if file is None}
    return blank | thumbnails({ref: file for ref, file in files.items() if file is not None})
