"""This module mounts Handrail's pages in an admin that is not Django's."""

from contextlib import suppress
from typing import Any, NamedTuple

from django.contrib.auth.decorators import login_required
from django.db.models import Model
from django.http import HttpRequest
from django.template.response import TemplateResponse
from django.urls import URLPattern, path, reverse
from django.utils.translation import gettext_lazy as _
from django.views.decorators.cache import never_cache
from django.views.decorators.csrf import csrf_protect

from handrail.admins import other_admins
from handrail.db.connections import without_request_transaction
from handrail.entities.approval import queue
from handrail.entities.drafts.formats import UnknownFormat
from handrail.views.base import guarded
from handrail.views.connections import ConnectionSection, TokenSection
from handrail.views.jobs import JobSection
from handrail.views.records import HistorySection, ProposalSection

MAX_COUNTED = 9
"""The menu is on every page, and to count a proposal means to build a form."""
_SECTIONS = {
    "proposal": (ProposalSection, "proposals", _("Proposals")),
    "edit": (HistorySection, "history", _("History")),
    "job": (JobSection, "jobs", _("Jobs")),
    "connection": (ConnectionSection, "connections", _("Connections")),
    "token": (TokenSection, "tokens", None),
}
"""Each section's class, folder and title in the menu, by the name that its URLs have."""


class MenuEntry(NamedTuple):
    """This is one link for an admin's menu."""

    name: str
    title: str
    url: str
    waiting: str
    """How many things there wait for the user, such as "3" or "9+". It is empty for none."""


class OtherAdmin:
    """Handrail's pages in an admin other than Django's. Once this is made, links and logins lead there."""

    def __init__(self, namespace: str, *, login_url: Any, base_template: str, fields_template: str) -> None:
        self.namespace, self.base_template, self.fields_template = namespace, base_template, fields_template
        self._sections: dict[str, Any] = {
            name: type(section.__name__, (_Mounted, section), {})(self, name)
            for name, (section, _folder, _title) in _SECTIONS.items()
        }
        self.login_url = other_admins[namespace] = login_url

    @property
    def urls(self) -> tuple[list[URLPattern], str, str]:
        """The pages, for ``path()``. They ask for a login, and the admin adds its own check."""
        patterns = [
            path(f"{folder}/{pattern}", self._view(view), name=f"handrail_{name}_{last}")
            for name, (_section, folder, _title) in _SECTIONS.items()
            for pattern, view, last in self._sections[name].routes()
        ]
        return patterns, self.namespace, self.namespace

    def _view(self, view: Any) -> Any:
        """Return a view behind the login and the CSRF check. It begins any transaction itself."""
        return without_request_transaction(
            never_cache(login_required(csrf_protect(guarded(view)), login_url=self.login_url))
        )

    def menu(self, request: HttpRequest) -> list[MenuEntry]:
        """Return the sections that the site uses."""
        return [
            MenuEntry(
                folder, str(title), section.url("changelist"), self._waiting(request) if name == "proposal" else ""
            )
            for name, (_section, folder, title) in _SECTIONS.items()
            if title and (section := self._sections[name]).is_in_use()
        ]

    def _waiting(self, request: HttpRequest) -> str:
        with suppress(UnknownFormat):
            found, stopped_at = queue.awaiting(self._sections["proposal"].context(request), limit=MAX_COUNTED)
            return f"{len(found)}{'+' if stopped_at else ''}" if found else ""
        return ""

    def announce(self, request: HttpRequest, model: type[Model], key: Any) -> None:
        """Tell the user, in a message on a row's own page, of the proposals that wait for that row."""
        if (proposals := self._sections["proposal"]).is_in_use():
            with suppress(UnknownFormat):
                proposals.announce_row(request, model, key)

    def log_token(self, request: HttpRequest, token: Model) -> None:
        """Override this to note a new token or unattended agent in the admin's own log."""


class _Mounted:
    """Supplies what a section asks of its admin."""

    def __init__(self, admin: OtherAdmin, name: str) -> None:
        self.admin, self.name, self.log_token = admin, name, admin.log_token

    def address(self, name: str, *args: Any) -> str:
        return reverse(f"{self.admin.namespace}:handrail_{name}", args=args)

    def url(self, name: str, *args: Any) -> str:
        return self.address(f"{self.name}_{name}", *args)

    def may_add_token(self, request: HttpRequest) -> bool:
        return request.user.has_perm("handrail.add_token")

    def page(self, request: HttpRequest, template: str, **context: Any) -> TemplateResponse:
        admin, listing = self.admin, "connection" if self.name == "token" else self.name
        above = self.address(f"{listing}_changelist")
        shared = {
            "namespace": admin.namespace,
            "base_template": admin.base_template,
            "fields_template": admin.fields_template,
            "breadcrumbs": [] if above == request.path else [(_SECTIONS[listing][2], above)],
        }
        return TemplateResponse(request, f"handrail/admin/{template}.html", shared | context)
