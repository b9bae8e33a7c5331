"""This process's copy of the rows, read again once it is ``CONFIGURATION_SECONDS`` old."""

import logging
import math
from collections.abc import Callable, Mapping
from functools import partial
from time import monotonic
from typing import Any, TypeVar
from weakref import WeakSet

from django.apps import apps
from django.core.exceptions import SynchronousOnlyOperation
from django.core.signals import setting_changed
from django.db import Error, connections, router, transaction
from django.db.models import QuerySet
from django.db.models.signals import post_delete, post_migrate, post_save, pre_migrate

from handrail.conf import setting
from handrail.configuration.rules import Rule, offered
from handrail.tools import Tool

logger = logging.getLogger("handrail")
C = TypeVar("C", bound=Mapping[str, Tool])

_uncommitted: WeakSet[Callable[[], None]] = WeakSet()
"""The ``on_commit`` hooks of changes to the rows. Django drops a hook once its transaction has ended, either way."""


class Snapshot:
    """It lasts as long as the rows stay the same, and with it all that was worked out from them."""

    def __init__(self, rules: list[Rule]) -> None:
        self.rules = rules
        self.off = frozenset(rule.tool for rule in rules if not (rule.server or rule.enabled))
        self.catalogues: dict[object, Any] = {}
        self.expires = 0.0
        self.has_table = False


_snapshot = Snapshot([])


def is_switched_off(tool: Tool) -> bool:
    """Whether this tool, or one that it derives from, is switched off everywhere."""
    snapshot = _snapshot if monotonic() < _snapshot.expires else _renew()
    return not snapshot.off.isdisjoint(tool.lineage)


def catalogue(server: str, listed: C, make: Callable[[list[Tool]], C]) -> C:
    """What a server offers now. It is the same object for as long as the rows are the same."""
    snapshot = _snapshot if monotonic() < _snapshot.expires else _renew()
    if not snapshot.rules:
        return listed
    found: C | None = snapshot.catalogues.get((server, listed))
    if found is None:
        tools = offered(listed, [rule for rule in snapshot.rules if rule.server == server])
        found = snapshot.catalogues[server, listed] = make([t for t in tools if snapshot.off.isdisjoint(t.lineage)])
    return found


def refresh() -> None:
    """Have this process read the rows again on their next use. Saving or deleting a row does so by itself."""
    _snapshot.expires = 0.0


def connect() -> None:
    post_save.connect(_changed, "handrail.ToolConfiguration")
    post_delete.connect(_changed, "handrail.ToolConfiguration")
    pre_migrate.connect(_migrated)
    post_migrate.connect(_migrated)
    setting_changed.connect(_setting_changed)


def _setting_changed(setting: str, **kwargs: Any) -> None:
    if setting == "HANDRAIL":
        refresh()


def _changed(using: str, **kwargs: Any) -> None:
    refresh()
    _uncommitted.add(hook := partial(refresh))
    transaction.on_commit(hook, using)


def _migrated(**kwargs: Any) -> None:
    _snapshot.has_table = False
    refresh()


def _renew() -> Snapshot:
    global _snapshot  # noqa: PLW0603 - one copy for the process
    started, model = monotonic(), apps.get_model("handrail", "ToolConfiguration")
    # A replica may not have heard of a change yet.
    connection = connections[router.db_for_write(model)]
    try:
        # Asked first, because on PostgreSQL a failed query would ruin the caller's transaction.
        has_table = _snapshot.has_table or model._meta.db_table in connection.introspection.table_names()
        rows: QuerySet[Any] = QuerySet(model, using=connection.alias).order_by("server", "name")
        rules = list(map(Rule._make, rows.values_list(*Rule._fields))) if has_table else []
    except (Error, SynchronousOnlyOperation):
        # To go on without the rows could run a tool that is switched off, or offer one without its locks.
        raise
    except Exception:
        # A test without a database allows no query, and has no rows.
        logger.debug("The tool configuration was not read", exc_info=True)
        return _snapshot
    # By repr, since 1 == True, and a locked value may change from one to the other.
    snapshot = _snapshot if repr(rules) == repr(_snapshot.rules) else Snapshot(rules)
    seconds = setting("CONFIGURATION_SECONDS")
    # Rows that a transaction has changed may yet be rolled back, and no signal would say so.
    snapshot.expires = 0.0 if _uncommitted else math.inf if seconds is None else started + seconds
    snapshot.has_table = has_table
    _snapshot = snapshot
    return snapshot
