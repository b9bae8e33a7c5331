"""The tools that find and read rows follow the site's router to a replica, once that has the user's last write."""

import time
import uuid
from collections import defaultdict
from functools import cache
from typing import Any

from django.conf import settings
from django.db import connections, router

from handrail.db.statements import table_name
from handrail.db.transactions import in_transaction
from handrail.entities.policies.exposures import exposures
from handrail.entities.policies.routing import may_read, route
from handrail.tools import Context, Invoker, Transform
from handrail.tools.base import BaseTool

MARK_SECONDS = 24 * 3600
ASSUMED_LAG_SECONDS = 60
"""How long after a write a user stays on a primary whose replica lacks Handrail's tables, and so cannot be asked."""
_READERS = frozenset(
    {"entity_describe", "entity_search", "entity_list", "entity_aggregate", "entity_load", "entity_export"}
    | {"field_choices", "field_get_value", "file_read", "search", "fetch"}
)


class Replicas(Transform):
    """Sends those tools to the replicas, and leaves a mark after every write, by which a replica's lag shows."""

    order = 70

    def applies(self, invoker: Invoker, tool: BaseTool) -> bool:
        is_reader = tool.origin.startswith("handrail.entities.") and tool.origin.rpartition(".")[2] in _READERS
        return is_reader or tool.operation != "read"

    def arguments(self, ctx: Context, arguments: dict[str, Any]) -> dict[str, Any]:
        if ctx.parent is None and not ctx.writes:
            use_replicas(ctx)
        elif ctx.parent is None:
            mark_write(ctx)
        return arguments


def mark_write(ctx: Context) -> None:
    """Keep this user's reads on the primary until a replica has what this call writes."""
    if _replicas():
        # After the commit, so that a replica with the mark has the write too.
        ctx.work.afterwards(lambda: _mark(ctx).write([uuid.uuid4().hex, time.time()], MARK_SECONDS))


def use_replicas(ctx: Context) -> None:
    """Have ``routed`` give this call the replicas that are not behind its user."""
    # A transaction around the call may hold writes that nobody has committed.
    if not (replicas := _replicas()) or in_transaction():
        return
    slot = _mark(ctx)
    mark = slot.read()

    def has_caught_up(primary: str, replica: str) -> bool:
        if primary == slot.database:
            return bool(slot.read(using=replica) == mark)
        return bool(time.time() - mark[1] > ASSUMED_LAG_SECONDS)

    usable = {primary: replica for primary, replica in replicas.items() if not mark or has_caught_up(primary, replica)}
    route(ctx, {primary: replica for primary, replica in usable.items() if _has_related_tables(primary, replica)})


def _replicas() -> dict[str, str]:
    """Return a replica for each primary. One query may join any of its models, so all of them must be read there."""
    models = defaultdict(list)
    for exposure in exposures.values() if settings.DATABASE_ROUTERS else ():
        models[router.db_for_write(exposure.model)].append(exposure.model)
    found = {primary: router.db_for_read(alike[0]) for primary, alike in models.items()}
    return {
        primary: replica
        for primary, replica in found.items()
        if replica != primary and all(may_read(model, replica) for model in models[primary])
    }


def _has_related_tables(primary: str, replica: str) -> bool:
    """Return whether a replica has each table that a query may join, though the router reads it only on the primary."""
    related = set[Any]()
    for exposure in exposures.values():
        related.update(field.related_model for field in exposure.model._meta.get_fields() if not field.auto_created)
        related.update(inline.model for inline in getattr(getattr(exposure.policy, "admin", None), "inlines", ()))
    own = (model for model in related - {None} if router.db_for_write(model) == primary)
    return all(may_read(model, replica) or _has_table(replica, model._meta.db_table) for model in own)


@cache
def _has_table(alias: str, table: str) -> bool:
    return table_name(table) in map(table_name, connections[alias].introspection.table_names(include_views=True))


def _mark(ctx: Context) -> Any:
    from handrail.notes import Slot

    return Slot("last write", ctx.user.pk)
