"""The system check that each server can be reached. Django gives a URL to its first pattern, and says nothing."""

from collections.abc import Iterable, Iterator
from typing import Any

from django.conf import settings
from django.core.checks import CheckMessage, Warning  # noqa: A004 - Django's name
from django.urls import URLPattern, URLResolver, get_resolver

from handrail.mcp.server import ROUTE_PREFIX


def check_urls(**kwargs: Any) -> list[CheckMessage]:
    if not getattr(settings, "ROOT_URLCONF", None):
        return []
    first: dict[str, str] = {}
    messages: list[CheckMessage] = []
    for route, name in _endpoints(get_resolver().url_patterns):
        if route in first:
            text = f"No client can reach server {name!r}: an earlier one, {first[route]!r}, answers at /{route}."
            hint = "Put what both offer in one Server, or give one of them another path=."
            messages.append(Warning(text, hint=hint, id="handrail.W003"))
        first.setdefault(route, name)
    return messages


def _endpoints(patterns: Iterable[URLPattern | URLResolver], prefix: str = "") -> Iterator[tuple[str, str]]:
    for entry in patterns:
        route = f"{prefix}{entry.pattern}"
        if isinstance(entry, URLResolver):
            yield from _endpoints(entry.url_patterns, route)
        elif isinstance(entry.name, str) and entry.name.startswith(ROUTE_PREFIX):
            yield route, entry.name.removeprefix(ROUTE_PREFIX)
