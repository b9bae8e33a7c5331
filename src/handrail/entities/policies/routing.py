"""Which database a call reads: the primary, unless ``replicas.py`` has found a replica that is not behind its user."""

from collections.abc import Mapping
from typing import Any

from django.db.models import QuerySet

from handrail.db.querysets import on_primary
from handrail.tools import Context


def route(ctx: Context, replicas: Mapping[str, str]) -> None:
    """Have this call read from these replicas, each under its primary's name."""
    ctx.work.once(route, lambda: replicas)


def routed(ctx: Context, rows: QuerySet[Any]) -> QuerySet[Any]:
    """Return a queryset on the database that this call reads, unless it names its own."""
    return on_primary(rows, ctx.work.made(route))


def primary_of(ctx: Context, alias: str | None) -> str | None:
    """Return the database that a row belongs to, given the one that this call has read it from."""
    replicas: Mapping[str, str] = ctx.work.made(route) or {}
    return next((primary for primary, replica in replicas.items() if replica == alias), alias)
