"""On these pages tokens are made, seen and revoked."""

from typing import Any

from django.contrib import admin
from django.contrib.auth import get_permission_codename, get_user_model
from django.core.exceptions import PermissionDenied
from django.db.models import QuerySet
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseRedirect
from django.urls import URLPattern
from django.utils.decorators import method_decorator
from django.utils.translation import gettext, ngettext
from django.utils.translation import gettext_lazy as _
from django.views.decorators.http import require_POST

from handrail import tokens
from handrail.admin.pages import PAGE_SIZE, AdminWithViews, fieldsets
from handrail.connections.forms import TokenForm
from handrail.connections.reach import reaches_no_tool
from handrail.models import Token
from handrail.views.connections import TokenSection


class TokenAdmin(TokenSection, AdminWithViews):  # type: ignore[misc]
    """``add_token`` lets people make, see and revoke their own. The other permissions are about everyone's."""

    list_display = ["__str__", "user", "prefix", "reach", "state", "last_used_at", "expires_at"]
    list_select_related = ["user"]
    list_per_page = PAGE_SIZE
    ordering = ["-created_at"]
    actions = ["revoke"]
    fields = readonly_fields = ("user", "name", "prefix", "reach", "state", "created_at", "last_used_at", "expires_at")
    change_form_template = "handrail/admin/token.html"

    def get_search_fields(self, request: HttpRequest) -> list[str]:
        return ["name", "prefix", f"user__{get_user_model().USERNAME_FIELD}"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Token]:
        every = super().get_queryset(request)
        return every if super().has_view_permission(request) else every.filter(user=request.user)

    def has_view_permission(self, request: HttpRequest, obj: Token | None = None) -> bool:
        return super().has_view_permission(request, obj) or self._is_own(request, obj)

    def has_change_permission(self, request: HttpRequest, obj: Token | None = None) -> bool:
        # Whoever held a token's secret would gain by any change to it.
        return False

    def has_revoke_permission(self, request: HttpRequest, obj: Token | None = None) -> bool:
        return super().has_change_permission(request, obj) or self._is_own(request, obj)

    def has_delete_permission(self, request: HttpRequest, obj: Token | None = None) -> bool:
        # The admin asks this of each token that would go with a deleted user.
        users = get_user_model()._meta
        with_user = obj is not None and "handrail_token" not in getattr(request.resolver_match, "view_name", "")
        return super().has_delete_permission(request, obj) or (
            with_user and request.user.has_perm(f"{users.app_label}.{get_permission_codename('delete', users)}")
        )

    def _is_own(self, request: HttpRequest, token: Token | None) -> bool:
        return self.has_add_permission(request) and (token is None or token.user_id == request.user.pk)

    def get_urls(self) -> list[URLPattern]:
        own = [*self.routes(), ("<int:pk>/revoke/", self.revoke_view, "revoke")]
        return [*(self.route(*each) for each in own), *super().get_urls()]

    @admin.display(description=_("reach"))
    def reach(self, token: Token) -> str:
        tools = gettext("All tools") if token.tools is None else ", ".join(token.tools) or gettext("No tool")
        return gettext("%s (read only)") % tools if token.read_only else tools

    @admin.display(description=_("state"))
    def state(self, token: Token) -> str:
        if not token.is_live:
            return gettext("Revoked") if token.revoked_at else gettext("Expired")
        if not token.user.is_active:
            return gettext("User not active")
        return gettext("Reaches no tool") if reaches_no_tool(token) else gettext("Live")

    def may_add_token(self, request: HttpRequest) -> bool:
        return self.has_add_permission(request)

    def log_token(self, request: HttpRequest, token: Token) -> None:
        self.log_addition(request, token, [{"added": {}}])

    def form_page(self, request: HttpRequest, template: str, title: str, form: TokenForm) -> HttpResponse:
        return self.page(request, template, title=title, adminform=fieldsets(form))

    def render_change_form(self, request: HttpRequest, context: dict[str, Any], *args: Any, **kwargs: Any) -> Any:
        token = context["original"]
        context["may_revoke"] = token.is_live and self.has_revoke_permission(request, token)
        return super().render_change_form(request, context, *args, **kwargs)

    @method_decorator(require_POST)
    def revoke_view(self, request: HttpRequest, pk: int) -> HttpResponse:
        if (token := self.get_object(request, str(pk))) is None:
            raise Http404
        if not self.has_revoke_permission(request, token):
            raise PermissionDenied
        self.revoke(request, [token])
        return HttpResponseRedirect(self.url("changelist"))

    @admin.action(description=_("Revoke selected tokens"), permissions=["revoke"])
    def revoke(self, request: HttpRequest, chosen: Any) -> None:
        if not all(self.has_revoke_permission(request, token) for token in chosen):
            self.message_user(request, gettext("You may revoke only your own tokens. None was revoked."), "error")
            return
        revoked = [token for token in chosen if tokens.revoke(token)]
        for token in revoked:
            self.log_change(request, token, "Revoked.")
        message = ngettext("Revoked %d token.", "Revoked %d tokens.", len(revoked))
        self.message_user(request, message % len(revoked), "success")
