"""This module defines ``Server``."""

from collections.abc import Callable, Iterable, Mapping
from importlib import import_module
from typing import Any, ClassVar, TypeVar

from django.conf import settings
from django.http import HttpRequest, HttpResponseBase
from django.urls import URLPattern, URLResolver, path
from pydantic_core import to_json

from handrail import configuration
from handrail.db.connections import endpoint
from handrail.mcp.auth import Tokens, authenticators
from handrail.mcp.catalogue import Catalogue
from handrail.mcp.protocol.formats import SERVER_INFO_KEY
from handrail.mcp.readers import Prompt, Resource
from handrail.tools import DefinitionError, Tool
from handrail.tools.icons import Icons, as_icons

T = TypeVar("T", Resource, Prompt)

ROUTE_PREFIX = "handrail-mcp-"

_servers: dict[str, "Server"] = {}


class Server:
    """A server offers tools, resources and prompts over MCP. Put ``*server.urls`` in the site's ``urlpatterns``.

    ``auth`` is an authenticator, a callable of the request, or a list of them. The default is Handrail's tokens.
    """

    serve_http: ClassVar[Callable[["Server", HttpRequest], HttpResponseBase]]
    """``handrail.mcp`` sets this, since the transports import this module."""

    def __init__(
        self,
        name: str,
        *,
        tools: Iterable[Tool] = (),
        resources: Iterable[Resource] = (),
        prompts: Iterable[Prompt] = (),
        auth: Any = Tokens,
        path: str = "mcp",
        title: str | None = None,
        version: str = "1",
        instructions: str | None = None,
        icons: Icons = (),
    ) -> None:
        if not isinstance(name, str) or not name:
            raise DefinitionError('A server needs a name first, such as Server("newsroom", tools=[...]).')
        self.name = name
        self.title = title
        self.version = version
        self.instructions = instructions
        self.icons = as_icons(icons)
        self.result_meta = {SERVER_INFO_KEY: {"name": name, "version": str(version)}}
        """From 2026-07-28 on, every result has this in its ``_meta``."""
        self.encoded_meta = b'"_meta":%b,' % to_json(self.result_meta)
        self.path = path.strip("/")
        self.tools = Catalogue(tools)
        """The code lists these tools. ``catalogue()`` has those that are served."""
        self.resources = _index(resources, Resource, "uri")
        self.prompts = _index(prompts, Prompt, "name")
        self.auth = authenticators(auth, f"Server {name!r}")
        self.templates = [resource for resource in self.resources.values() if resource.variables]
        self.watches = any(resource.watch for resource in self.resources.values())
        _servers[name] = self

    def __repr__(self) -> str:
        return f"<Server {self.name!r}>"

    def catalogue(self) -> Catalogue:
        """Return the tools as administrators have configured them. A request asks this once."""
        return configuration.catalogue(self.name, self.tools, Catalogue)

    @property
    def urls(self) -> list[URLPattern | URLResolver]:
        """Return the routes. The final slash is optional, since a redirect would lose the POST."""
        from handrail.entities.urls import urlpatterns as uploads

        view = self.as_view()
        routes: list[URLPattern | URLResolver] = [path(self.path, view, name=f"{ROUTE_PREFIX}{self.name}")]
        if self.path:
            routes.append(path(f"{self.path}/", view))
        return [*routes, *uploads, *(route for authenticator in self.auth for route in authenticator.urls(self))]

    def as_view(self) -> Callable[..., HttpResponseBase]:
        def view(request: HttpRequest, **kwargs: Any) -> HttpResponseBase:
            return self.serve_http(request)

        return endpoint(view)


def servers() -> Mapping[str, Server]:
    """Return the site's servers by name. Most are defined with the URLs, so those are loaded first."""
    if urlconf := getattr(settings, "ROOT_URLCONF", None):
        import_module(urlconf)
    return dict(_servers)


def _index(offers: Iterable[T], kind: type[T], attribute: str) -> dict[str, T]:
    index: dict[str, T] = {}
    for offer in offers:
        noun = kind.kind.lower()
        if not isinstance(offer, kind):
            raise DefinitionError(f"{offer!r} is not a {noun}. Put @{noun} on the function.")
        if index.setdefault(key := getattr(offer, attribute), offer) is not offer:
            raise DefinitionError(f"A server has two {noun}s with the {attribute} {key!r}. Change one.")
    return index
