"""These system checks find what cannot be known when a tool is defined."""

from collections.abc import Iterator
from typing import Any

from django.apps import apps
from django.conf import settings
from django.core.checks import CheckMessage, Error, Warning  # noqa: A004 - Django's name

from handrail.conf import DEFAULTS
from handrail.entities.catalogue.locks import unknown_fields, unknown_types
from handrail.tools import Tool, registry
from handrail.tools.tool import lock_problems
from handrail.tools.wording import nearest


def check_settings(**kwargs: Any) -> list[CheckMessage]:
    return [
        Error(f"HANDRAIL has no setting {name!r}.", hint=nearest(name, DEFAULTS, "settings"), id="handrail.E001")
        for name in getattr(settings, "HANDRAIL", {})
        if name not in DEFAULTS
    ]


def check_tools(**kwargs: Any) -> list[CheckMessage]:
    known = _permissions()
    messages = [message for tool in registry.every() for message in _check_tool(tool, known)]
    for name, origins in registry.disputes().items():
        text = f"{' and '.join(origins)} are both tools named {name!r}, so only a server that lists one can reach it."
        messages.append(Warning(text, hint="Pass name= to one of them.", id="handrail.W001"))
    return messages


def _check_tool(tool: Tool, known: set[str]) -> Iterator[CheckMessage]:
    for name in tool.permission.names:
        if name not in known:
            text = f"Tool {tool.name!r} needs the permission {name!r}, which no model defines."
            yield Warning(text, hint=nearest(name, sorted(known), "permissions"), id="handrail.W002")
    for problem in lock_problems(tool):
        text = f"Tool {tool.name!r} locks an input to a value that it refuses. {problem}"
        yield Error(text, hint="Change the value in using(locked=...).", id="handrail.E002")
    for problem in unknown_types(tool) or unknown_fields(tool):
        text = f"Tool {tool.name!r} is locked to something that the site does not declare. {problem}"
        yield Warning(text, hint="Change the value in using(locked=...).", id="handrail.W004")


def _permissions() -> set[str]:
    names = set()
    for model in apps.get_models():
        options = model._meta
        codenames = [f"{action}_{options.model_name}" for action in options.default_permissions]
        codenames += [codename for codename, _ in options.permissions]
        names |= {f"{options.app_label}.{codename}" for codename in codenames}
    return names
