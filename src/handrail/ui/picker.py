"""The media picker shows a grid of an exposed model's images, from which a person chooses."""

from collections.abc import Iterable, Mapping
from typing import Annotated, Any, NotRequired

from django.db.models import Model
from typing_extensions import TypedDict

from handrail import entities
from handrail.entities.catalogue.common import WRITERS, Summary, Type, summary
from handrail.entities.catalogue.finding import Search
from handrail.entities.display.pictures import has_image_field, image_fields, image_of
from handrail.entities.display.values import drafted_value
from handrail.entities.drafts.bound import BoundDraft
from handrail.entities.drafts.labels import links_to
from handrail.entities.fields.registry import adapter_of
from handrail.entities.fields.rows import id_of, key_of, reference_to
from handrail.entities.forms.row_editor import RowEditor
from handrail.entities.policies.access import Access, access_to
from handrail.entities.policies.faults import unless_broken
from handrail.entities.policies.lookups import access_by_type, accesses, to_any_type
from handrail.entities.policies.related import shown_rows
from handrail.entities.query.listing import select
from handrail.entities.query.paging import page
from handrail.entities.query.search import apply_search
from handrail.entities.query.selection import Selection
from handrail.images.thumbnails import data_url, thumbnails
from handrail.mcp import APP_ONLY, App
from handrail.tools import Context, ImageBlock, InputError, Result, tool
from handrail.tools.schema.late_field import Field
from handrail.tools.wording import listed
from handrail.ui.buttons import is_offered, is_version_of, version_of

PAGE = 12
NAMED_CHOICES = 20
VIEWERS = to_any_type("view")
# This is no secret. Only the page has it, so a model that is shown the app-only tools does not send it.
PAGE_KEY = "tiles-7c41e9"
DESCRIBING = ("alt", "alt_text", "description", "caption", "credit")
"""A text field such as ``hero_alt``, whose name is a relation's and one of these, describes that relation's image."""

APP = App(
    "ui://handrail/picker",
    template="handrail/apps/picker.html",
    context={"page_key": PAGE_KEY},
    title="Media picker",
    description="A searchable grid of images, from which a person chooses.",
    permission=VIEWERS,
    calls=["media_browse", "media_previews", "media_choose", "media_save"],
)


class Link(TypedDict):
    ref: str | None
    label: str


class Item(Link):
    id: str
    chosen: bool


class Description(TypedDict):
    field: str
    label: str
    text: str


class Target(Summary):
    field: str
    field_label: str
    required: bool
    chosen: list[Link]
    chosen_count: int
    descriptions: list[Description]
    can_save: bool
    version: str


class Media(TypedDict):
    type: str
    search: str
    multiple: bool
    items: list[Item]
    count: int | None
    cursor: str | None
    target: NotRequired[Target]


class Saved(TypedDict):
    target: Target
    changed: bool
    approval_url: str | None


class Previews(TypedDict):
    shown: list[str]
    missing: list[str]


@tool(permission=VIEWERS, operation="read", title="Choose an image", meta=APP.tool_meta)
def media_pick(
    ctx: Context,
    entity: Model | None = None,
    field: Annotated[str | None, Field(description="The entity's relation to images, if it has several.")] = None,
    type: Annotated[
        str | None, Field(description="Without an entity: the type of image, if there are several.")
    ] = None,
    search: Search = "",
    multiple: Annotated[bool, Field(description="Without an entity: let the user choose several.")] = False,
    cursor: str | None = None,
) -> Result[Media]:
    """Show the user a searchable grid of the site's images, and let them choose. Then wait for their choice.

    With an entity, their choice sets its field in the draft of the returned handle.
    If they see no grid, offer them the items by label. For the next page, repeat the call with the returned cursor.
    """
    if field and entity is None:
        raise InputError(f"Pass the entity whose {field[:60]} is to be chosen.", path="entity")
    bound = None if entity is None else BoundDraft.of(ctx, entity)
    name, access = _image_relation(bound, field) if bound else ("", _image_type(ctx, type))
    search = search.strip()
    selection = Selection(access, as_choices=True) if bound else select(access, {}, search)
    if bound:
        if type and _image_type(ctx, type) is not access:
            raise InputError(f"{name} takes a {access.type}. Leave the type out.", path="type")
        offered = shown_rows(bound.access, bound.fields, name, browsing=True)
        selection.queryset = selection.queryset.filter(pk__in=offered.order_by().values("pk"))
        multiple = bool(bound.fields.columns[name].many_to_many)
        apply_search(selection, search)
    found = page(selection, (), PAGE, cursor if cursor not in ("", "null") else None, [access.type, search, name])
    chosen = _chosen(bound, name) if bound else []
    refs = {link["ref"] for link in chosen}
    items = [
        Item(id=id_of(row, row.pk), ref=link["ref"], label=link["label"], chosen=link["ref"] in refs)
        for row, link in zip(found.rows, links_to(ctx, found.rows), strict=True)
    ]
    media = Media(
        type=access.type, search=search, multiple=multiple, items=items, count=found.total, cursor=found.cursor
    )
    if bound:
        media["target"] = _target(bound, name, chosen)
    return Result(media, message=_message(media), meta=_as_meta(_previews(access, found.rows)))


@tool(permission=VIEWERS, operation="read", meta=APP_ONLY)
def media_browse(
    ctx: Context,
    type: Type,
    entity: Model | None = None,
    field: str | None = None,
    search: Search = "",
    cursor: str | None = None,
) -> Result[Media]:
    """Only for the media picker's page: search, or turn the page."""
    result: Result[Media] = media_pick(ctx, entity, field, type, search, cursor=cursor)
    return result


@tool(permission=VIEWERS, operation="read", meta=APP_ONLY)
def media_previews(
    ctx: Context,
    type: Type,
    ids: Annotated[list[str], Field(max_length=PAGE)],
    page_key: str = "",
) -> Result[Previews]:
    """Only for the media picker's page: the thumbnails that it lacks."""
    if page_key not in ("", PAGE_KEY):
        raise InputError("Only the picker's page has this key. Leave it out.", path="page_key")
    access = _image_type(ctx, type)
    keys = {row_id: key_of(access.model, row_id) for row_id in ids}
    rows = access.fetch([key for key in keys.values() if key is not None])
    previews = _previews(access, rows.values())
    previews |= {f"{access.type}:{row_id}": b"" for row_id, key in keys.items() if key not in rows}
    shown = [ref for ref, data in previews.items() if data]
    outputs = Previews(shown=shown, missing=[ref for ref, data in previews.items() if not data])
    if page_key:  # The page sends it once it has seen that its host passes no _meta at all.
        return Result(outputs, content=[ImageBlock(previews[ref], "image/webp") for ref in shown])
    return Result(outputs, meta=_as_meta(previews))


@tool(permission=WRITERS, operation="write", destructive=False, idempotent=True, meta=APP_ONLY)
def media_choose(
    ctx: Context,
    entity: Model,
    field: str,
    image: str | None = None,
    chosen: bool = True,
    texts: dict[str, str] | None = None,
) -> Target:
    """Only for the media picker's page: put an image into a field of a draft or take it out, or describe it."""
    bound = BoundDraft.of(ctx, entity)
    name, _ = _image_relation(bound, field)
    describing = _describing_fields(bound, name)
    if texts is not None:
        for own in describing:
            if own in texts:
                entities.set_value(ctx, entity, own, texts[own])
    elif bound.fields.columns[name].many_to_many:
        entities.set_value(ctx, entity, name, {"add" if chosen else "remove": [image]})
    else:
        before = _chosen(bound, name)
        entities.set_value(ctx, entity, name, image if chosen else None)
        if before and before != _chosen(bound, name):
            # What described one image is wrong for the next. The stored image gets its own words back.
            stored = None if name in bound.draft.changes else bound.draft.stored
            for own in describing:
                # Unlike set_value, an assignment may empty a required field. The save then asks for it.
                setattr(entity, own, getattr(stored, own, ""))
            bound.draft.collect()
    return _target(bound, name, _chosen(bound, name))


@tool(permission=WRITERS, operation="write", meta=APP_ONLY)
def media_save(ctx: Context, entity: Model, field: str, version: str) -> Saved:
    """Only for the media picker's page: save a draft, unless it has changed since it was shown."""
    bound = BoundDraft.of(ctx, entity)
    name, _ = _image_relation(bound, field)
    changed = not is_version_of(bound, version)
    outputs = {} if changed else ctx.call("entity_save", {"entity": entity}).outputs
    # The draft is reused, since the saved row may be one that this user can no longer change.
    target = _target(bound, name, _chosen(bound, name))
    return Saved(target=target, changed=changed, approval_url=outputs.get("approval_url"))


TOOLS = (media_pick, media_browse, media_previews, media_choose, media_save)


def _chosen(bound: BoundDraft, name: str) -> list[Link]:
    value = drafted_value(bound, name)
    return value if isinstance(value, list) else [value] if value else []


def _describing_fields(bound: BoundDraft, name: str) -> list[str]:
    """Return the text fields that describe a relation's one image, of those that the user may see and set."""
    fields = bound.fields
    names = [] if fields.columns[name].many_to_many else [f"{name}_{ending}" for ending in DESCRIBING]
    return [
        n for n in names if n in fields.editable and n in fields.readable and adapter_of(fields.readable[n]).is_text
    ]


def _target(bound: BoundDraft, name: str, chosen: list[Link]) -> Target:
    field = bound.fields.editable[name]
    return Target(
        field=name,
        field_label=str(field.label or name),
        required=field.required,
        chosen=chosen[:NAMED_CHOICES],
        chosen_count=len(chosen),
        descriptions=[
            Description(
                field=own, label=str(bound.fields.editable[own].label or own), text=drafted_value(bound, own) or ""
            )
            for own in _describing_fields(bound, name)
        ],
        can_save=is_offered(bound.ctx, media_save.name) and is_offered(bound.ctx, "entity_save"),
        version=version_of(bound),
        **summary(bound),
    )


def _as_meta(previews: Mapping[str, bytes]) -> dict[str, Any]:
    """Return the thumbnails as data URLs, with null for an image that has none. The page asks again for the rest."""
    return {"previews": {ref: data_url(data) if data else None for ref, data in previews.items()}}


def _message(media: Media) -> str:
    if not media["items"] and media["cursor"]:
        return "No image has been found yet. Repeat the call with the cursor, or narrow the search."
    if not media["items"]:
        return "No image matches. Try fewer words, or no search." if media["search"] else "There are no images here."
    lines = [f"Showing {len(media['items'])} of {media['count'] or 'many'} images:"]
    lines += [f"- {item['ref']}: {item['label']}{' (chosen now)' if item['chosen'] else ''}" for item in media["items"]]
    advice = "If the user sees the picker, wait for their choice. If not, ask which they want"
    if target := media.get("target"):
        advice += f", and set {target['field']} of the returned entity to its ref"
    return "\n".join([*lines, advice + "."])


def _has_images(access: Access | None) -> bool:
    return (
        access is not None
        and has_image_field(access.model)
        and access.can("view")
        and any(map(image_fields, access.sampled_fields))
    )


def _can_show_images(access: Access) -> bool:
    return unless_broken(access.ctx, access.model, lambda: _has_images(access), default=False)


def _image_type(ctx: Context, type: str | None) -> Access:
    """Return access to the named type with images, or to the only one that there is."""
    if type:
        access = access_by_type(ctx, type)
        access.require("view")
        if _has_images(access):
            return access
    with_images = {access.type: access for access in accesses(ctx) if _can_show_images(access)}
    if not type and len(with_images) == 1:
        return next(iter(with_images.values()))
    fault = f"{access.type} has no image field." if type else "Pass a type, or an entity."
    raise InputError(f"{fault} The types with images: {listed(sorted(with_images)) or 'none'}.", path="type")


def _image_relation(bound: BoundDraft, field: str | None) -> tuple[str, Access]:
    """Return the relation to images that ``field`` names, or the only one, with access to its type."""
    bound.require_write()
    fields = bound.fields
    related = {
        name: access_to(bound.ctx, column.related_model)
        for name, column in fields.readable.items()
        if column.is_relation and name in fields.editable
    }
    with_images = {name: access for name, access in related.items() if access and _can_show_images(access)}
    if not field and len(with_images) == 1:
        return next(iter(with_images.items()))
    fault = "Name the field to choose for."
    if field:
        try:
            name = bound.resolve_field_name(field)
            if name in with_images:
                return name, with_images[name]
            if name in fields.readable:
                RowEditor(bound.access, fields, bound.draft.stored, {}).require_editable(name)
        except InputError as error:
            raise error.under("field") from None
        fault = f"{name} is not a relation to images that you may see."
    raise InputError(f"{fault} The fields that take images: {listed(with_images) or 'none'}.", path="field")


def _previews(access: Access, rows: Iterable[Model]) -> dict[str, bytes]:
    """Return a thumbnail of each row's first visible image, by reference."""
    files = {str(reference_to(row)): image_of(access, row) for row in rows}
    blank = {ref: b"" for ref, file in files.items() if file is None}
    return blank | thumbnails({ref: file for ref, file in files.items() if file is not None})
