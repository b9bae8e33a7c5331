"""This module holds the system checks of MCP servers."""

from collections.abc import Iterable, Iterator
from typing import Any

from django.conf import settings
from django.core.checks import CheckMessage, Error, Warning  # noqa: A004 - Django's name
from django.template import TemplateDoesNotExist, TemplateSyntaxError
from django.template.loader import get_template
from django.urls import URLPattern, URLResolver, get_resolver

from handrail.mcp.app import App, app_uri
from handrail.mcp.server import ROUTE_PREFIX, Server, servers
from handrail.tools.provider_limits import MAX_TOOLS, input_name_problem


def check_apps(**kwargs: Any) -> list[CheckMessage]:
    """Check that tools and Apps fit together. A host would show only an empty frame."""
    return [message for server in servers().values() for message in _check_server(server)]


def _check_server(server: Server) -> Iterator[CheckMessage]:
    for tool in server.tools.values():
        if (uri := app_uri(tool)) is not None and str(uri) not in server.resources:
            yield Error(
                f"Tool {tool.name!r} opens the App {uri!r}, which server {server.name!r} does not have.",
                hint="Add the App to the server's resources=[...], or correct the URI.",
                id="handrail.E030",
            )
    for app in server.resources.values():
        if isinstance(app, App):
            yield from _check_app(server, app)


def _check_app(server: Server, app: App) -> Iterator[CheckMessage]:
    if missing := [name for name in app.calls if name not in server.tools]:
        yield Error(
            f"App {app.uri!r} calls {', '.join(missing)}, which server {server.name!r} does not have.",
            hint="Add each to the server's tools=[...].",
            id="handrail.E031",
        )
    try:
        get_template(app.template)
    except (TemplateDoesNotExist, TemplateSyntaxError) as error:
        yield Error(
            f"App {app.uri!r} cannot load its template {app.template!r}. {type(error).__name__}: {error}",
            hint="Correct it, or put it where TEMPLATES looks. Handrail's own pages need APP_DIRS.",
            id="handrail.E032",
        )


def check_provider_limits(**kwargs: Any) -> list[CheckMessage]:
    """Check that a client can pass each server's tools on to its model. One past a limit breaks the whole chat."""
    messages: list[CheckMessage] = []
    for server in servers().values():
        offered = [tool for tool in server.tools.values() if tool.visible_to_llm]
        messages += [Error(fault, id="handrail.E033") for fault in map(input_name_problem, offered) if fault]
        if len(offered) > (most := MAX_TOOLS["OpenAI"]):
            text = f"Server {server.name!r} has {len(offered)} tools, and OpenAI's models take up to {most}."
            messages.append(Warning(text, hint="Split it into servers, each with its own path=.", id="handrail.W005"))
    return messages


def check_urls(**kwargs: Any) -> list[CheckMessage]:
    """Check that no two servers share a URL. Django would silently use the first."""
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
