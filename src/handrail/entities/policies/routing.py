"""Which database a call reads: the primary, unless ``replicas.py`` has found a replica that is not behind its user."""

from collections.abc import Mapping
from typing import Any

from django.db import router
from django.db.models import Model, QuerySet

from handrail.db.querysets import on_primary
from handrail.tools import Context

ROUTER_TRIES = 50


def route(ctx: Context, replicas: Mapping[str, str]) -> None:
    """Have this call read from these replicas, each under its primary's name."""
    ctx.work.once(route, lambda: replicas)


def routed(ctx: Context, rows: QuerySet[Any]) -> QuerySet[Any]:
    """Return a queryset on the database that this call reads, unless it names its own or the router would not."""
    if (replicas := ctx.work.made(route)) and (replica := replicas.get(router.db_for_write(rows.model))):
        is_read = ctx.work.once((may_read, rows.model._meta.label), lambda: may_read(rows.model, replica))
        return on_primary(rows, replicas if is_read else None)
    return on_primary(rows)


def as_part_of(ctx: Context, rows: QuerySet[Any], outer: QuerySet[Any]) -> QuerySet[Any]:
    """Return rows for a join or a subquery of ``outer``. One query cannot span a primary and its replica."""
    is_apart = ctx.work.made(route) and rows.db != outer.db and primary_of(ctx, rows.db) == primary_of(ctx, outer.db)
    return rows.using(outer.db) if is_apart else rows


def may_read(model: type[Model], alias: str) -> bool:
    """Return whether the router ever reads a model from this database. Many choose among their replicas by chance."""
    return any(router.db_for_read(model) == alias for _ in range(ROUTER_TRIES))


def primary_of(ctx: Context, alias: str | None) -> str | None:
    """Return the database that a row belongs to, given the one that this call has read it from."""
    replicas: Mapping[str, str] = ctx.work.made(route) or {}
    return next((primary for primary, replica in replicas.items() if replica == alias), alias)


def may_read_elsewhere(model: type[Model], row: Model) -> bool:
    """Return whether the router ever reads a row's related rows of this model from another database than the row's."""
    tries = range(ROUTER_TRIES if router.routers else 0)
    return any(router.db_for_read(model, instance=row) != row._state.db for _ in tries)
