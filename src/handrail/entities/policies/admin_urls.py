"""Finding the view behind one of the admin's URLs, with the decorators that the site has put around it."""

import inspect
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple
from urllib.parse import unquote, urlsplit

from django.contrib.admin import AdminSite, ModelAdmin
from django.urls import Resolver404, ResolverMatch, get_script_prefix, include, path, resolve

View = Callable[..., Any]


def resolved(address: str, urlconf: Any = None) -> ResolverMatch | None:
    """Return the match of an address on this site, which starts with the script prefix."""
    parts = urlsplit(address)
    try:
        return None if parts.netloc else resolve("/" + unquote(parts.path).removeprefix(get_script_prefix()), urlconf)
    except Resolver404:
        return None


class Route(NamedTuple):
    """How the URLs lead to one of an admin's pages."""

    is_public: bool
    """Whether the site's own URLs have the page. An admin site that exists for agents alone has none."""
    decorators: list[Any]
    """The code of each decorator around the view, from the outside in."""
    method: Any
    is_plain: bool
    """Whether ``admin_view`` is the only decorator."""
    is_djangos: bool
    """Whether that alone leads to the usual method, with the usual arguments. It then serves for any row."""


def layers_of(view: View) -> list[Any]:
    """Return the code of each decorator around a view, from the outside in, and then the method that they call."""
    layers: list[Any] = []
    while hasattr(view, "__wrapped__") and not inspect.ismethod(view):
        layers.append(getattr(view, "__code__", type(view)))
        view = view.__wrapped__
    return [*layers, view]


def is_admin_view(view: View) -> bool:
    """Return whether a view's outermost decorator is Django's ``admin_view``, or its wrapper in ``get_urls``."""
    # functools.wraps copies __module__ to a decorator, but not its globals.
    return getattr(view, "__globals__", {}).get("__name__") in (ModelAdmin.__module__, "django.utils.decorators")


def rebuilt_view(model_admin: "ModelAdmin[Any]", name: str | None) -> View | None:
    """Return the named view as ``get_urls`` makes it for a copy of an admin, which has its own copy of the site."""
    site = model_admin.admin_site
    registry, site._registry = site._registry, {model_admin.model: model_admin}
    try:
        patterns = site.get_urls()
    finally:
        site._registry = registry
    found = None
    while patterns and found is None:
        first, *patterns = patterns
        patterns = [*getattr(first, "url_patterns", ()), *patterns]
        found = first.callback if getattr(first, "name", "") == name else None
    return found if found and getattr(layers_of(found)[-1], "__self__", None) is model_admin else None


@cache
def urls_with(site: AdminSite, admins: tuple[Any, ...], urlconf: Any) -> Any:
    """Return URLs that have the site's. They are built once for all of its ``admins``, and again if those change."""
    others = [path("", include(list(urlconf) if isinstance(urlconf, tuple) else urlconf))] if urlconf else []
    return (path("admin-for-agents/", site.urls), *others)
