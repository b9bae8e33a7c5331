"""This module holds admins for the toolkit's models, which it loads by the names in its settings.

None derives from the toolkit's own admins. That module imports this one as it loads, so an app that imported this one
first would fail.
"""

from typing import TYPE_CHECKING, Any

from django.contrib import admin
from django.contrib.admin.helpers import ACTION_CHECKBOX_NAME
from django.contrib.auth import get_permission_codename, get_user_model
from django.db.models import QuerySet
from django.http import HttpRequest
from django.utils.translation import gettext, ngettext
from django.utils.translation import gettext_lazy as _
from oauth2_provider.forms import ApplicationForm

from handrail.mcp.oauth.connections import end, with_family, works_until

if TYPE_CHECKING:
    ModelAdmin = admin.ModelAdmin[Any]
else:
    ModelAdmin = admin.ModelAdmin

# The other columns hold secrets, or link to rows that do.
_SHOWN = ("user", "application", "client_id", "scope", "resource", "created", "expires", "revoked")


def _may_revoke(request: HttpRequest, row: Any) -> bool:
    return row.user_id == request.user.pk or request.user.has_perm("handrail.change_token")


class ConnectionAdmin(ModelAdmin):
    """This admin lists tokens or codes. Nobody adds or edits one, and whoever may open it revokes their own.

    As with bearer tokens, ``handrail.view_token`` shows everyone's and ``handrail.change_token`` revokes everyone's.
    """

    actions = ["revoke_tokens"]
    ordering = ["-pk"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Any]:
        every = super().get_queryset(request)
        sees_all = request.user.has_perm("handrail.view_token") or request.user.has_perm("handrail.change_token")
        return every if sees_all else every.filter(user=request.user)

    def get_fields(self, request: HttpRequest, obj: Any = None) -> Any:
        columns = {field.name for field in self.opts.concrete_fields}
        return [name for name in _SHOWN if name in columns]

    def get_list_display(self, request: HttpRequest) -> Any:
        return ["pk", *(name for name in self.get_fields(request) if name != "resource")]

    def get_list_select_related(self, request: HttpRequest) -> list[str]:
        return [name for name in ("user", "application") if name in self.get_fields(request)]

    def get_search_fields(self, request: HttpRequest) -> list[str]:
        paths = {"user": f"user__{get_user_model().USERNAME_FIELD}", "application": "application__name"}
        return [paths[name] for name in self.get_list_select_related(request)]

    def lookup_allowed(self, lookup: str, value: str, request: HttpRequest) -> bool:
        # The list filters by any column that its address names, which would spell out a code letter by letter.
        return lookup.partition("__")[0] in ("id", *_SHOWN) and super().lookup_allowed(lookup, value, request)

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        """A row is deleted only with its user or its client. On its own pages it is revoked, so its pair goes too."""
        page = request.resolver_match and request.resolver_match.url_name
        if not page or page.startswith(f"{self.opts.app_label}_{self.opts.model_name}_"):
            return False
        if obj is None or not super().has_delete_permission(request, obj):
            return False
        users = get_user_model()._meta
        deletes_users = request.user.has_perm(f"{users.app_label}.{get_permission_codename('delete', users)}")
        return deletes_users or _may_revoke(request, obj)

    @admin.action(description=_("Revoke selected %(verbose_name_plural)s"), permissions=["view"])
    def revoke_tokens(self, request: HttpRequest, chosen: QuerySet[Any]) -> None:
        rows = list(chosen)
        if not all(_may_revoke(request, row) for row in rows):
            self.message_user(request, gettext("You may revoke only your own tokens. None was revoked."), "error")
            return
        for row in rows:
            end(row)
        if len(rows) < len(request.POST.getlist(ACTION_CHECKBOX_NAME)):
            # A refresh deletes the access token that it replaces, and leaves no trace of which that was.
            message = gettext(
                "A token that you chose has been renewed or has ended since you opened this page, so it was not "
                "revoked. If its client is still listed under Connections, end it there."
            )
            self.message_user(request, message, "error")
        if rows:
            message = ngettext("Revoked %d token.", "Revoked %d tokens.", len(rows))
            self.message_user(request, message % len(rows), "success")


class AccessTokenAdmin(ConnectionAdmin):
    """This admin lists access tokens. An expired one that can be renewed still stands for a live connection."""

    def get_queryset(self, request: HttpRequest) -> QuerySet[Any]:
        tokens: QuerySet[Any] = with_family(super().get_queryset(request))
        return tokens

    def get_fields(self, request: HttpRequest, obj: Any = None) -> Any:
        return ["until" if name == "expires" else name for name in super().get_fields(request, obj)]

    @admin.display(description=_("works until"), ordering="expires")
    def until(self, token: Any) -> Any:
        return works_until(token) or gettext("No limit")


class RefreshTokenAdmin(ConnectionAdmin):
    """This admin lists refresh tokens."""


class ApplicationAdmin(ModelAdmin):
    """This admin lists clients. People consented to a client as it was, so nobody changes who it is."""

    form = ApplicationForm
    list_display = ["pk", "name", "user", "client_type", "authorization_grant_type", "registration_source"]
    list_filter = ["client_type", "authorization_grant_type", "registration_source"]
    search_fields = ["name"]
    raw_id_fields = ["user"]
    readonly_fields = ["registration_source", "cimd_expires_at"]

    def get_readonly_fields(self, request: HttpRequest, obj: Any = None) -> list[str]:
        fixed = list(super().get_readonly_fields(request, obj))
        if obj is not None:
            return [*fixed, "client_id", "user"]
        return fixed if getattr(request.user, "is_superuser", False) else [*fixed, "user"]

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        # The consent page shows a self-described client's name and addresses as that client's own.
        if obj is not None and obj.registration_source in (obj.RegistrationSource.DCR, obj.RegistrationSource.CIMD):
            return False
        return super().has_change_permission(request, obj)
