"""These hooks put Handrail's pages, their menu and the permissions on tokens into Wagtail's admin."""

from typing import Any

from django.contrib.admin.utils import unquote
from django.contrib.auth.models import Permission
from django.db.models import QuerySet
from django.http import HttpRequest
from django.urls import path, resolve
from django.utils.translation import gettext
from wagtail import hooks
from wagtail.admin.menu import Menu, MenuItem, SubmenuMenuItem

from handrail.contrib.wagtail.admin_pages import admin
from handrail.contrib.wagtail.fields import BasePage

_ICONS = {"proposals": "tasks", "history": "history", "jobs": "time", "connections": "link"}


def urls() -> list[Any]:
    return [path("handrail/", admin.urls)]


def permissions() -> QuerySet[Permission]:
    """Return the permissions that the page of a group offers."""
    names = ["add_token", "view_token", "change_token"]
    return Permission.objects.filter(content_type__app_label="handrail", codename__in=names)


def add_menu(request: HttpRequest, items: list[Any]) -> None:
    """Add the menu, with the count of what waits. Wagtail builds it for each page, before it shows the messages."""
    entries = admin.menu(request)
    links = [
        MenuItem(_counted(title, waiting), url, name=f"handrail-{name}", icon_name=_ICONS[name], order=position)
        for position, (name, title, url, waiting) in enumerate(entries)
    ]
    label = _counted(gettext("Agents"), "".join(entry.waiting for entry in entries))
    items.append(SubmenuMenuItem(label, Menu(items=links), name="handrail", icon_name="cogs", order=8500))
    _announce(request)


def _counted(title: str, waiting: str) -> str:
    return f"{title} ({waiting})" if waiting else title


def _announce(request: HttpRequest) -> None:
    """In the editor of a page or a snippet, tell the user of the proposals that wait for it."""
    match = request.resolver_match
    if request.method != "GET" or match is None or match.url_name != "edit":
        return
    # The view may have rewritten its own arguments.
    match = resolve(request.path_info, getattr(request, "urlconf", None))
    if match.namespace == "wagtailadmin_pages":
        page = BasePage.objects.filter(pk=match.kwargs["page_id"]).first()
        if page and page.specific_class:
            admin.announce(request, page.specific_class, page.pk)
    elif match.namespace.startswith("wagtailsnippets_") and "pk" in match.kwargs:
        model = match.func.view_initkwargs["model"]  # type: ignore[attr-defined]
        admin.announce(request, model, model._meta.pk.to_python(unquote(str(match.kwargs["pk"]))))


hooks.register("register_admin_urls", urls)
hooks.register("register_permissions", permissions)
# It runs before the site's own hooks, so that they can move or remove the menu.
hooks.register("construct_main_menu", add_menu, order=-1)
