"""How a bulk tool's arguments choose its rows: by ``entities``, by ``filters`` or with ``all``."""

from typing import Annotated, Any

from django.db.models import Model

from handrail.entities.drafts.bound import BoundDraft
from handrail.entities.fields.rows import type_of
from handrail.entities.policies.access import Access
from handrail.entities.policies.base import Verb
from handrail.entities.policies.lookups import access_by_type
from handrail.entities.query.filters import has_condition
from handrail.entities.query.listing import select
from handrail.entities.writes.progress import expect_rows
from handrail.tools import Context, InputError
from handrail.tools.schema.late_field import Field

All = Annotated[bool, Field(description="Every row, in place of filters or entities.")]
ExpectCount = Annotated[int | None, Field(ge=0, description="Fail unless this many rows match.")]
SameFilters = Annotated[dict[str, Any] | None, Field(description="As entity_list takes them.")]


def access_for(ctx: Context, verb: Verb, type: str | None, entities: list[Model] | None) -> Access:
    """Return the access to the named type, or else to that of the entities. Each row is still asked about."""
    if not type and entities:
        return BoundDraft.of(ctx, entities[0]).access
    if not type:
        raise InputError("Choose the rows: send entities, or a type with filters or all.", path="entities")
    access = access_by_type(ctx, type)
    if not access.offers(verb):
        access.require(verb)
    return access


def chosen_rows(
    access: Access,
    filters: dict[str, Any] | None,
    entities: list[Model] | None,
    *,
    every_row: bool,
    expect_count: int | None,
) -> list[Model]:
    """Return the rows, locked and read afresh."""
    choices = sum([has_condition(filters or {}), bool(entities), every_row])
    if not choices and entities == []:
        raise InputError("This list is empty, so no row was chosen and nothing was saved.", path="entities")
    if choices != 1:
        raise InputError(
            "Choose the rows with exactly one of filters, entities and all. An empty filter chooses nothing: "
            'for every row, send "all": true.'
        )
    rows = _stored_rows(access, entities) if entities else _matching_rows(access, {} if every_row else filters or {})
    if expect_count not in (None, len(rows)):
        raise InputError(
            f"{len(rows)} rows match, not {expect_count}, so nothing was saved. Look at them with entity_list.",
            path="expect_count",
        )
    expect_rows(access.ctx, len(rows))
    return rows


def _matching_rows(access: Access, filters: dict[str, Any]) -> list[Model]:
    selection = select(access, filters)
    rows = access.fetch(selection.matching_keys(), locked=True)
    # A row may have stopped matching while this call waited for its lock.
    return [rows[key] for key in selection.matching_keys() if key in rows]


def _stored_rows(access: Access, entities: list[Model]) -> list[Model]:
    for position, entity in enumerate(entities):
        if type_of(entity) != access.type:
            raise InputError(f"This is a {type_of(entity)}, not a {access.type}.", path=("entities", position))
    rows = access.fetch([entity.pk for entity in entities if entity.pk is not None], locked=True)
    for position, entity in enumerate(entities):
        if entity.pk not in rows or entity._state.adding:
            raise InputError("This entity is not saved, or you may not see it.", path=("entities", position))
    return [rows[key] for key in dict.fromkeys(entity.pk for entity in entities)]
