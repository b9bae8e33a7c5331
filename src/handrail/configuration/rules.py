"""From the tools that a server's code lists, and the administrators' rows, to the tools that it offers."""

import logging
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from django.utils.translation import gettext as _

from handrail.tools import Context, InputError, Permission, Tool, registry
from handrail.tools.base import NAME
from handrail.tools.tool import lock_problems
from handrail.tools.wording import nearest, quoted

logger = logging.getLogger("handrail")


class Rule(NamedTuple):
    """The values of one ``ToolConfiguration``."""

    tool: str
    server: str
    name: str
    description: str
    locked: Any
    enabled: bool


class Unusable(Exception):
    """A row does not fit the code as it is now. ``field`` is the one to change."""

    def __init__(self, field: str, message: str) -> None:
        super().__init__(message)
        self.field = field


def offered(listed: Mapping[str, Tool], rules: Iterable[Rule]) -> list[Tool]:
    """The tools of a server whose code lists ``listed``, under that server's ``rules``."""
    tools: dict[str, Tool | None] = dict(listed)
    for rule in rules:
        name = rule.name or rule.tool
        if name == rule.tool and name in tools:
            # Also where the row no longer fits: the tool as the code lists it would lack the row's locks.
            tools[name] = None
        if rule.enabled:
            try:
                tools[name] = derive(rule, listed)
            except Unusable as fault:
                logger.warning("The server %s does not offer %s as configured. %s", rule.server, quoted(name), fault)
    return [tool for tool in tools.values() if tool is not None]


def derive(rule: Rule, listed: Mapping[str, Tool]) -> Tool:
    """The tool that ``rule`` describes. Raises ``Unusable``."""
    base = _base(rule.tool, listed)
    name = rule.name or rule.tool
    if not NAME.fullmatch(name):
        raise Unusable("name", _("Clients refuse that name. Use 1 to 64 of A-Z, a-z, 0-9, _ and -."))
    # Tokens and ctx.call know a tool by its name, and would reach this one in the other's place.
    if name != rule.tool and (name in listed or name in registry):
        raise Unusable("name", _("Another tool is named %s. Choose another name.") % name)
    _check_locked(rule.locked, base)
    tool = base.variant(name=name, description=rule.description.strip() or None, locked=rule.locked)
    try:
        problems = lock_problems(tool)
    except InputError as too_large:
        problems = list(too_large.problems)
    if problems:
        raise Unusable("locked", _("The tool refuses a locked value. %s") % "; ".join(map(str, problems)))
    return tool if rule.tool in listed else replace(tool, permission=_signed_in(tool.permission))


def _base(name: str, listed: Mapping[str, Tool]) -> Tool:
    # The server's own comes first, since it may have locks that the registered tool lacks.
    if name in listed:
        return listed[name]
    if name not in registry:
        raise Unusable("tool", _("The site has no tool %s now. Choose another, or delete this row.") % quoted(name))
    if name in registry.disputes():
        raise Unusable("tool", _("The site has several tools named %s. Its developers must rename one.") % name)
    tool: Tool = registry[name]
    return tool


def _check_locked(locked: Any, base: Tool) -> None:
    if not isinstance(locked, dict):
        raise Unusable("locked", _('Write an object of inputs and their values, such as {"limit": 10}.'))
    free = [name for name in base.inputs.shape.properties if name not in base.locked]
    for name in locked:
        if name in base.locked:
            raise Unusable("locked", _("The site's code has locked %s already. Leave it out.") % name)
        if name not in free:
            missing = _("The tool has no input %s.") % quoted(name)
            raise Unusable("locked", f"{missing} {nearest(name, free, 'inputs')}")


def _signed_in(permission: Permission) -> Permission:
    """A server that lets everyone in does so for the tools that its code lists, not for one that a row adds."""

    def test(ctx: Context) -> object:
        return not ctx.user.is_anonymous and (permission.test is None or permission.test(ctx))

    return replace(permission, test=test)
