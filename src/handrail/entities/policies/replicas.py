"""The tools that find and read rows follow the site's router to a replica, once that has the user's last write."""

import time
import uuid
from collections import defaultdict
from typing import Any

from django.conf import settings
from django.db import router
from django.db.models import Model

from handrail.db.transactions import in_transaction
from handrail.entities.policies.exposures import exposures
from handrail.entities.policies.routing import route
from handrail.tools import Context, Invoker, Transform
from handrail.tools.base import BaseTool

MARK_SECONDS = 24 * 3600
ASSUMED_LAG_SECONDS = 60
"""How long after a write a user stays on a primary whose replica lacks Handrail's tables, and so cannot be asked."""
ROUTER_TRIES = 50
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
        elif ctx.parent is None and _replicas():
            # After the commit, so that a replica with the mark has the write too.
            ctx.work.afterwards(lambda: _mark(ctx).write([uuid.uuid4().hex, time.time()], MARK_SECONDS))
        return arguments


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
    route(ctx, usable)


def _replicas() -> dict[str, str]:
    """Return a replica for each primary. One query may join any of its models, so all of them must be read there."""
    models = defaultdict(list)
    for exposure in exposures.values() if settings.DATABASE_ROUTERS else ():
        models[router.db_for_write(exposure.model)].append(exposure.model)
    found = {primary: router.db_for_read(alike[0]) for primary, alike in models.items()}
    return {
        primary: replica
        for primary, replica in found.items()
        if replica != primary and all(_may_read(model, replica) for model in models[primary])
    }


def _may_read(model: type[Model], alias: str) -> bool:
    """Return whether the router ever reads a model from this database. Many choose among their replicas by chance."""
    return any(router.db_for_read(model) == alias for _ in range(ROUTER_TRIES))


def _mark(ctx: Context) -> Any:
    from handrail.notes import Slot

    return Slot("last write", ctx.user.pk)
