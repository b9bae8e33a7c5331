"""This module defines MCP Apps: pages that a host shows beside a tool's result."""

import re
from collections.abc import Iterable, Mapping
from types import MappingProxyType
from typing import Any, Final

from django.template.loader import render_to_string

from handrail.mcp.protocol.formats import APP_MIME_TYPE, APPS_EXTENSION
from handrail.mcp.protocol.jsonrpc import Json, present
from handrail.mcp.readers import Resource
from handrail.tools import ANY_USER, DefinitionError, Tool
from handrail.tools.icons import Icons
from handrail.tools.permissions import PermissionLike
from handrail.tools.wording import nearest

FEATURES = ("camera", "microphone", "geolocation", "clipboardWrite")

APP_ONLY: Final[Mapping[str, Any]] = MappingProxyType({"ui": {"visibility": ["app"]}})
"""This ``meta`` lists a tool only to hosts of Apps, which hide it from the model. Only its permission guards it."""

# A space, quote or semicolon would change the meaning of the policy that the host builds from these.
_SOURCE = re.compile(r"[a-z][a-z0-9+.-]*://[^\s;,'\"/][^\s;,'\"]*", re.IGNORECASE)


class App(Resource):
    """An App is a page made from ``template``. Put it in a server's ``resources``, and its ``tool_meta`` on a tool.

    Hosts cache the page, so it is rendered with ``context`` alone, never a user or request: data comes from tools.
    It has no network but the domains named here, and no browser feature but those in ``allow``. ``calls`` names the
    tools that the page calls, for a system check.
    """

    kind = "App"
    extensions = MappingProxyType({APPS_EXTENSION: {"mimeTypes": [APP_MIME_TYPE]}})

    def __init__(
        self,
        uri: str,
        *,
        template: str,
        context: Mapping[str, Any] | None = None,
        permission: PermissionLike = ANY_USER,
        calls: Iterable[str] = (),
        name: str | None = None,
        title: str | None = None,
        description: str | None = None,
        connect_domains: Iterable[str] = (),
        resource_domains: Iterable[str] = (),
        frame_domains: Iterable[str] = (),
        base_uri_domains: Iterable[str] = (),
        allow: Iterable[str] = (),
        domain: str | None = None,
        border: bool | None = True,
        meta: Mapping[str, Any] | None = None,
        icons: Icons = (),
    ) -> None:
        if not isinstance(uri, str) or not re.fullmatch(r"ui://[^\s{}]+", uri):
            raise DefinitionError(f"An App needs a URI such as 'ui://blog/board', without variables, not {uri!r}.")
        self.template = template
        self.calls = _listed(calls)

        def page() -> str:
            return render_to_string(template, dict(context or {}))

        csp = present(
            connectDomains=_sources(uri, connect_domains),
            resourceDomains=_sources(uri, resource_domains),
            frameDomains=_sources(uri, frame_domains),
            baseUriDomains=_sources(uri, base_uri_domains),
        )
        ui = present(csp=csp or None, permissions=_features(uri, allow), domain=domain, prefersBorder=border)
        super().__init__(
            uri,
            page,
            mime_type=APP_MIME_TYPE,
            permission=permission,
            name=name or uri.removeprefix("ui://"),
            title=title,
            description=description,
            icons=icons,
            meta={**(meta or {}), "ui": {**ui, **(meta or {}).get("ui", {})}},
        )

    @property
    def tool_meta(self) -> dict[str, Any]:
        """Return the ``meta`` of a tool whose result opens this page."""
        return {"ui": {"resourceUri": self.uri}}


def app_uri(tool: Tool) -> Any:
    """Return the URI of the page that the tool's result opens, or ``None``."""
    ui = (tool.meta or {}).get("ui")
    return ui.get("resourceUri") if isinstance(ui, Mapping) else None


def _listed(values: Iterable[str]) -> list[str]:
    return [values] if isinstance(values, str) else list(values)


def _sources(uri: str, domains: Iterable[str]) -> list[str] | None:
    sources = _listed(domains)
    for source in sources:
        if not isinstance(source, str) or not _SOURCE.fullmatch(source):
            raise DefinitionError(
                f"App {uri!r} has the domain {source!r}. Write one origin to an entry, such as 'https://cdn.example.com'."
            )
    return sources or None


def _features(uri: str, allow: Iterable[str]) -> Json | None:
    features: Json = {name: {} for name in _listed(allow)}
    for name in features:
        if name not in FEATURES:
            raise DefinitionError(f"App {uri!r} cannot allow {name!r}. {nearest(name, FEATURES, 'features')}")
    return features or None
