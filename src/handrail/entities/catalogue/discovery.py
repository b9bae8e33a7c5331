"""The tools that say what the site has: its types, their fields, and a field's choices."""

from datetime import datetime
from typing import Any, NotRequired, cast

from django.db.models import Model
from django.utils import timezone
from typing_extensions import TypedDict

from handrail.entities.catalogue.common import READERS, Type
from handrail.entities.catalogue.finding import Search
from handrail.entities.catalogue.reading import Offset
from handrail.entities.display.budget import fitting
from handrail.entities.display.columns import described_list
from handrail.entities.display.descriptions import described_fields, fixed_choices
from handrail.entities.drafts.bound import BoundDraft
from handrail.entities.drafts.draft import Draft
from handrail.entities.fields.form_data import kind_of, offered_rows
from handrail.entities.fields.rows import reference_to
from handrail.entities.policies.access import Access
from handrail.entities.policies.base import Verb
from handrail.entities.policies.faults import faults_of
from handrail.entities.policies.field_access import FieldAccess
from handrail.entities.policies.lookups import access_by_type, accesses
from handrail.entities.query.choices import related_choices
from handrail.entities.query.followable import described_relations
from handrail.entities.writes.actions import offered_actions
from handrail.tools import Context, InputError, tool
from handrail.tools.wording import listed

SHOWN_FIXED_CHOICES = 300
_VERBS: tuple[Verb, ...] = ("view", "add", "change", "delete")


class Types(TypedDict):
    me: dict[str, Any]
    now: str
    timezone: str
    types: list[dict[str, Any]]


class Description(TypedDict):
    type: str
    guidance: NotRequired[str]
    can: list[str]
    fields: list[dict[str, Any]]
    new_fields: NotRequired[list[dict[str, Any]]]
    relations: NotRequired[list[dict[str, Any]]]
    columns: NotRequired[list[dict[str, Any]]]
    filters: NotRequired[list[dict[str, Any]]]
    actions: list[dict[str, Any]]


class Choices(TypedDict):
    choices: list[dict[str, Any]]
    more: bool
    next_offset: NotRequired[int | None]


@tool(permission=READERS, operation="read")
def entity_types(ctx: Context, search: Search = "") -> Types:
    """Start here: list the site's types of row, what you can do with each, who you are, and the time.

    search keeps the types that have all of its words.
    """
    words = search.casefold().split()
    named = [access for access in accesses(ctx) if all(word in _searched_text(access) for word in words)]
    kinds = [_kind(access) for access in sorted(named, key=lambda each: each.type) if access.offers("view", "add")]
    if faults_of(ctx):
        # The user may have no right to know of that type, so it is not named.
        ctx.hints.append("A type or a right may be left out because the site's code failed. It is in the site's log.")
    if words and not kinds:
        ctx.hints.append("No type has all of these words. Try fewer, or leave search out.")
    outputs = Types(
        me={"ref": reference_to(ctx.user) if ctx.user.is_authenticated else None, "label": ctx.user.get_username()},
        now=datetime.now(timezone.get_current_timezone()).isoformat(timespec="seconds"),
        timezone=timezone.get_current_timezone_name(),
        types=kinds,
    )
    if fitting(ctx, len(kinds), lambda count: outputs | {"types": kinds[:count]}) < len(kinds):
        ctx.hints.append(f"There are {len(kinds)} types. To find one quickly, send a word of its name as search.")
    return outputs


def _searched_text(access: Access) -> str:
    options = access.model._meta
    names = [access.type, options.verbose_name, options.verbose_name_plural, access.exposure.guidance]
    return " ".join(map(str, names)).casefold()


def _kind(access: Access) -> dict[str, Any]:
    can = [verb for verb in _VERBS if access.offers(verb)]
    return {"type": access.type, "label": str(access.model._meta.verbose_name), "can": can, **_guidance(access)}


def _guidance(access: Access) -> Any:
    return {"guidance": text} if (text := str(access.exposure.guidance)) else {}


@tool(permission=READERS, operation="read")
def entity_describe(ctx: Context, type: Type | None = None, entity: Model | None = None) -> Description:
    """List the fields of a type, with their types, choices and whether you can write them, its relations and actions.

    Pass entity for one row's rules and further actions. new_fields appears where a new row has other fields.
    """
    if entity is None and not type:
        raise InputError("Pass a type from entity_types, or an entity.", path="type")
    bound = _typical(access_by_type(ctx, type or "")) if entity is None else BoundDraft.of(ctx, entity)
    if type and access_by_type(ctx, type) is not bound.access:
        raise InputError(f"This is a {bound.access.type}, which is not the type asked for.", path="entity")
    access, row = bound.access, None if entity is None else bound.draft.stored
    if row is not None:
        bound.fields = access.fields(row, with_members=False)
    actions = offered_actions(access, row)
    description = Description(
        type=access.type,
        can=[verb for verb in _VERBS if access.can(verb, None if verb == "add" else row)],
        fields=described_fields(bound.fields, bound.inlines),
        actions=[
            {"name": name, "description": action.description} | ({"inputs": action.inputs} if action.inputs else {})
            for name, action in actions.items()
        ],
    )
    if entity is None and bound.draft.stored is not None and access.can("add"):
        blank = _blank(access)
        if (fields := described_fields(blank.fields, blank.inlines)) != description["fields"]:
            description["new_fields"] = fields
    if entity is None and access.can("view"):
        if relations := described_relations(access):
            description["relations"] = relations
        description.update(described_list(access, bound.fields))
    # Guidance comes first, since some clients cut a long reply.
    return cast("Description", _guidance(access) | description)


def _blank(access: Access) -> BoundDraft:
    return BoundDraft(access.ctx, access, Draft(access.ctx.user, access.model, None))


def _typical(access: Access) -> BoundDraft:
    bound = _blank(access)
    bound.draft.stored = row = access.sample
    if row is not None and access.pages.differs_by_row(row) and access.fields_like(row) is access.closed_fields:
        bound.fields, bound.all_inlines = access.closed_fields, {}
    else:
        bound.fields = access.fields(row, with_members=False)
    return bound


@tool(permission=READERS, operation="read")
def field_choices(ctx: Context, type: Type, field: str, search: Search = "", offset: Offset = 0) -> Choices:
    """List the values that a relation or a choice field can take. For an inline's field, write "inline.field".

    If more is true, narrow the list with search, or pass next_offset as offset.
    """
    access = access_by_type(ctx, type)
    try:
        fields, name = _owner(access, field)
    except InputError as error:
        raise error.under("field") from None
    words = search.casefold().split()
    if offered_rows(fields.editable.get(name)) is not None:
        choices, more = related_choices(access, fields, name, search, offset)
        return _choices(choices, offset, more=more)
    if (fixed := fixed_choices(fields, name)) is None:
        raise InputError(f"{name} offers you no choices. See entity_describe for what it takes.", path="field")
    matching = [c for c in fixed if all(word in f"{c['value']} {c['label']}".casefold() for word in words)]
    end = offset + SHOWN_FIXED_CHOICES
    return _choices(matching[offset:end], offset, more=len(matching) > end)


def _choices(choices: list[dict[str, Any]], offset: int, *, more: bool) -> Choices:
    found = Choices(choices=choices, more=more)
    if more and choices:
        found["next_offset"] = offset + len(choices)
    return found


def _owner(access: Access, field: str) -> tuple[FieldAccess, str]:
    """Return a field's form and name. The add form comes first, since no value narrows its choices."""
    first, _, rest = field.partition(".")
    bound = _typical(access)
    if access.can("add") and first in (blank := _blank(access)).fields.editable:
        offered = blank.fields.editable[first]
        if first not in bound.fields.editable or not _offers_nothing(offered):
            bound = blank
    name = bound.resolve_field_name(first)
    if name in bound.inlines and name not in bound.fields.readable:
        holder = bound.inlines[name]
        while inner := holder.visible_inner().get(rest.partition(".")[0]):
            holder, name, rest = inner, f"{name}.{inner.inline.name}", rest.partition(".")[2]
        inline = holder.any_row
        if not rest:
            raise InputError(f'Write "{name}.field". Its fields are: {listed(inline.readable)}.')
        return inline, inline.resolve_field_name(rest)
    return bound.fields, name


def _offers_nothing(field: Any) -> bool:
    rows = offered_rows(field)
    return kind_of(field) in ("relation", "many_to_many") and (rows is None or rows.query.is_empty())
