"""System checks that a server's tools and Apps fit together. A host would show only an empty frame."""

from collections.abc import Iterator, Mapping
from typing import Any

from django.core.checks import CheckMessage, Error
from django.template import TemplateDoesNotExist, TemplateSyntaxError
from django.template.loader import get_template

from handrail.mcp.app import App
from handrail.mcp.server import Server, servers


def check_apps(**kwargs: Any) -> list[CheckMessage]:
    return [message for server in servers().values() for message in _check_server(server)]


def _check_server(server: Server) -> Iterator[CheckMessage]:
    for tool in server.tools.values():
        ui = (tool.meta or {}).get("ui")
        uri = ui.get("resourceUri") if isinstance(ui, Mapping) else None
        if uri is not None and str(uri) not in server.resources:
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
