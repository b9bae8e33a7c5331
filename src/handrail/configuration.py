"""This module applies the administrators' ``ToolConfiguration`` rows to the tools that a server's code lists.

Each process keeps a copy of the rows, and reads them again once it is ``CONFIGURATION_SECONDS`` old.
"""

import logging
import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from time import monotonic
from typing import Any, NamedTuple, TypeVar
from weakref import WeakSet

from django.apps import apps
from django.core.exceptions import SynchronousOnlyOperation
from django.core.signals import setting_changed
from django.db import Error, connections, router, transaction
from django.db.models import QuerySet
from django.db.models.signals import post_delete, post_migrate, post_save, pre_migrate
from django.utils.translation import gettext as _

from handrail.conf import setting
from handrail.entities.catalogue.locks import unknown_fields, unknown_types
from handrail.tools import Context, InputError, Tool, registry
from handrail.tools.base import NAME
from handrail.tools.tool import lock_problems
from handrail.tools.wording import nearest, quoted

logger = logging.getLogger("handrail")
C = TypeVar("C", bound=Mapping[str, Tool])

_uncommitted: WeakSet[Callable[[], None]] = WeakSet()
"""The ``on_commit`` hooks of changes to the rows. Django drops a hook once its transaction has ended, either way."""


class Rule(NamedTuple):
    """A rule holds the values of one ``ToolConfiguration``."""

    tool: str
    server: str
    name: str
    description: str
    locked: Any
    groups: Any
    enabled: bool

    @property
    def group_names(self) -> list[str]:
        """Return the only groups that get the tool. A script may have stored anything, which then admits nobody."""
        return [*map(str, self.groups if isinstance(self.groups, list) else [self.groups])] if self.groups else []


class InvalidRule(Exception):
    """A row does not fit the code as it is now. ``field`` is the one to change."""

    def __init__(self, field: str, message: str) -> None:
        super().__init__(message)
        self.field = field


def _apply_rules(listed: Mapping[str, Tool], rules: Iterable[Rule]) -> list[Tool]:
    """Return the tools of a server whose code lists ``listed``, under that server's ``rules``."""
    tools: dict[str, Tool | None] = dict(listed)
    for rule in rules:
        name = rule.name or rule.tool
        if name == rule.tool and name in tools:
            # Also where the row no longer fits: the tool as the code lists it would lack the row's locks.
            tools[name] = None
        if rule.enabled:
            try:
                tools[name] = derive(rule, listed)
            except InvalidRule as fault:
                logger.warning("The server %s does not offer %s as configured. %s", rule.server, quoted(name), fault)
    return [tool for tool in tools.values() if tool is not None]


def derive(rule: Rule, listed: Mapping[str, Tool]) -> Tool:
    """Return the tool that ``rule`` describes, or raise ``InvalidRule``."""
    base = _base_tool(rule.tool, listed)
    name = rule.name or rule.tool
    if not NAME.fullmatch(name):
        raise InvalidRule("name", _("Clients refuse that name. Use 1 to 64 of A-Z, a-z, 0-9, _ and -."))
    # Tokens and ctx.call know a tool by its name, and would reach this one in the other's place.
    if name != rule.tool and (name in listed or name in registry):
        raise InvalidRule("name", _("Another tool is named %s. Choose another name.") % name)
    _check_locked(rule.locked, base)
    tool = base.variant(name=name, description=rule.description.strip() or None, locked=rule.locked)
    try:
        problems = lock_problems(tool) or unknown_types(tool)
    except InputError as too_large:
        problems = list(too_large.problems)
    if problems:
        raise InvalidRule("locked", _("The tool refuses a locked value. %s") % "; ".join(map(str, problems)))
    if unknown_fields(tool):
        # The site's code may still give such a field to some users. For the others, every call would fail.
        tool = _requiring(tool, partial(_has_locked_fields, tool))
    if rule.groups:
        tool = _requiring(tool, partial(_is_member, rule.group_names))
    # An open server is open only for the tools that its code lists.
    return tool if rule.tool in listed else _requiring(tool, lambda ctx: not ctx.user.is_anonymous)


def _base_tool(name: str, listed: Mapping[str, Tool]) -> Tool:
    # The server's own comes first, since it may have locks that the registered tool lacks.
    if name in listed:
        return listed[name]
    if name not in registry:
        raise InvalidRule("tool", _("The site has no tool %s now. Choose another, or delete this row.") % quoted(name))
    if name in registry.disputes():
        raise InvalidRule("tool", _("The site has several tools named %s. Its developers must rename one.") % name)
    tool: Tool = registry[name]
    return tool


def _check_locked(locked: Any, base: Tool) -> None:
    if not isinstance(locked, dict):
        raise InvalidRule("locked", _('Write an object of inputs and their values, such as {"limit": 10}.'))
    free = [name for name in base.inputs.shape.properties if name not in base.locked]
    for name in locked:
        if name in base.locked:
            raise InvalidRule("locked", _("The site's code has locked %s already. Leave it out.") % name)
        if name not in free:
            missing = _("The tool has no input %s.") % quoted(name)
            raise InvalidRule("locked", f"{missing} {nearest(name, free, 'inputs')}")


def _requiring(tool: Tool, condition: Callable[[Context], bool]) -> Tool:
    """Return the tool with one more condition in its permission."""
    own = tool.permission.test
    return replace(tool, permission=replace(tool.permission, test=lambda ctx: condition(ctx) and (not own or own(ctx))))


def _has_locked_fields(tool: Tool, ctx: Context) -> bool:
    return not unknown_fields(tool, ctx)


def _is_member(groups: list[str], ctx: Context) -> bool:
    """Return whether the user is in one of these groups. A superuser passes, as with any permission."""
    user = ctx.user

    def read() -> set[str]:
        if user.is_anonymous or not hasattr(user, "groups"):
            return set()
        # A replica may not have heard yet that the user has left a group.
        return set(user.groups.using(router.db_for_write(user.groups.model)).values_list("name", flat=True))

    return getattr(user, "is_superuser", False) or not ctx.work.once((_is_member, user.pk), read).isdisjoint(groups)


class Snapshot:
    """A snapshot holds the rules and the catalogues made from them, until the rows change."""

    def __init__(self, rules: list[Rule]) -> None:
        self.rules = rules
        self.off = frozenset(rule.tool for rule in rules if not (rule.server or rule.enabled))
        self.groups = {rule.tool: rule.group_names for rule in rules if rule.groups and not rule.server}
        self.catalogues: dict[object, Any] = {}
        self.expires = 0.0
        self.has_table = False


_snapshot = Snapshot([])


def refusal(tool: Tool, ctx: Context) -> str | None:
    """Return how a row for every caller keeps this tool, or one that it derives from, from the user."""
    snapshot = _current()
    if not snapshot.off.isdisjoint(tool.lineage):
        return f"An administrator has switched {tool.name} off."
    for name in tool.lineage:
        if name in snapshot.groups and not _is_member(snapshot.groups[name], ctx):
            return f"An administrator has limited {tool.name} to certain groups, and you are in none of them."
    return None


def catalogue(server: str, listed: C, make: Callable[[list[Tool]], C]) -> C:
    """Return what a server offers now. It is the same object for as long as the rows are the same."""
    snapshot = _current()
    if not snapshot.rules:
        return listed
    found: C | None = snapshot.catalogues.get((server, listed))
    if found is None:
        tools = _apply_rules(listed, [rule for rule in snapshot.rules if rule.server == server])
        # A list of tools asks once for all that share a permission, so one that is for some groups needs its own.
        offered = [
            tool if snapshot.groups.keys().isdisjoint(tool.lineage) else _requiring(tool, lambda ctx: True)
            for tool in tools
            if snapshot.off.isdisjoint(tool.lineage)
        ]
        found = snapshot.catalogues[server, listed] = make(offered)
    return found


def rules_of(server: str) -> list[Rule]:
    """Return the rules that bear on a server: its own, and those for every caller."""
    return [rule for rule in _current().rules if rule.server in (server, "")]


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


def _current() -> Snapshot:
    """Return the snapshot, after reading the rows again if it has expired."""
    global _snapshot  # noqa: PLW0603 - one copy for the process
    if monotonic() < _snapshot.expires:
        return _snapshot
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
