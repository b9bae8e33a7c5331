"""On these pages tokens are made, seen and revoked."""

from typing import Any

from django import forms
from django.contrib import admin
from django.contrib.admin.widgets import AdminTextInputWidget
from django.contrib.auth import get_permission_codename, get_user_model
from django.core.exceptions import PermissionDenied, ValidationError
from django.db import router, transaction
from django.db.models import QuerySet
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseRedirect
from django.urls import NoReverseMatch, URLPattern, reverse
from django.utils.decorators import method_decorator
from django.utils.translation import gettext, ngettext
from django.utils.translation import gettext_lazy as _
from django.views.decorators.debug import sensitive_variables
from django.views.decorators.http import require_POST

from handrail import tokens
from handrail.admin.pages import Pages, fieldsets
from handrail.db.users import user_named
from handrail.mcp import servers
from handrail.models import Token
from handrail.tools.sessions import keys_of_login


class TokenForm(forms.Form):
    """This form makes a token. Only a superuser may name another user."""

    user = forms.CharField(
        label=_("User"),
        widget=AdminTextInputWidget,
        help_text=_("The name with which they sign in. The token acts as this user, and can do no more than they can."),
    )
    name = forms.CharField(
        label=_("Name"),
        max_length=100,
        required=False,
        widget=AdminTextInputWidget,
        help_text=_("What the token is for, such as the client and the computer that will hold it."),
    )
    days = forms.IntegerField(label=_("Days"), initial=tokens.DEFAULT_DAYS, min_value=1, max_value=tokens.MAX_DAYS)
    read_only = forms.BooleanField(label=_("Read only"), required=False)
    tools = forms.MultipleChoiceField(
        label=_("Only these tools"),
        required=False,
        widget=forms.CheckboxSelectMultiple,
        help_text=_("With none chosen, the token reaches every tool that its user may call."),
    )

    def __init__(self, maker: Any, data: Any = None) -> None:
        names = sorted({name for server in servers().values() for name in server.catalogue()})
        super().__init__(data, initial={"user": maker.get_username()})
        self.maker = maker
        self.fields["tools"].choices = [(name, name) for name in names]  # type: ignore[attr-defined]
        # Comparing permissions would not do: rules about rows can give anyone something that the maker lacks.
        self.fields["user"].disabled = not getattr(maker, "is_superuser", False)

    def clean_tools(self) -> list[str] | None:
        return self.cleaned_data["tools"] or None

    def clean_user(self) -> Any:
        if self.fields["user"].disabled:
            return self.maker
        if (user := user_named(self.cleaned_data["user"])) is None:
            raise ValidationError(gettext("Nobody signs in with this name."))
        return user


class TokenAdmin(Pages):
    """``add_token`` lets people make, see and revoke their own. The other permissions are about everyone's."""

    list_display = ["__str__", "user", "prefix", "reach", "state", "last_used_at", "expires_at"]
    list_select_related = ["user"]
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
        own = [self.route("add/", self.add_view, "add"), self.route("<int:pk>/revoke/", self.revoke_view, "revoke")]
        return [*own, *super().get_urls()]

    @admin.display(description=_("reach"))
    def reach(self, token: Token) -> str:
        tools = gettext("All tools") if token.tools is None else ", ".join(token.tools) or gettext("No tool")
        return gettext("%s (read only)") % tools if token.read_only else tools

    @admin.display(description=_("state"))
    def state(self, token: Token) -> str:
        if token.is_live:
            return gettext("Live") if token.user.is_active else gettext("User not active")
        return gettext("Revoked") if token.revoked_at else gettext("Expired")

    @sensitive_variables()
    def add_view(self, request: HttpRequest, form_url: str = "", extra_context: Any = None) -> HttpResponse:
        if not self.has_add_permission(request):
            raise PermissionDenied
        form = TokenForm(request.user, request.POST if request.method == "POST" else None)
        if form.is_valid():
            try:
                with transaction.atomic(router.db_for_write(Token)):
                    # Another user must not get this login's tenant or its second factor.
                    keys = keys_of_login(request, form.cleaned_data["user"])
                    token, secret = tokens.issue(**form.cleaned_data, session=keys)
                    self.log_addition(request, token, [{"added": {}}])
            except ValidationError as error:
                form.add_error(None, error)
            else:
                # No redirect: the secret would have to wait in a session or a cookie.
                title, endpoints = gettext("Your new token"), _endpoints(request)
                return self.page(request, "secret", title=title, token=token, secret=secret, endpoints=endpoints)
        return self.page(request, "new_token", title=gettext("Add token"), adminform=fieldsets(form))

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


def _endpoints(request: HttpRequest) -> dict[str, str]:
    found = {}
    for name in servers():
        try:
            found[name] = request.build_absolute_uri(reverse(f"handrail-mcp-{name}"))
        except NoReverseMatch:
            continue  # It is served over stdio alone, or from a namespace.
    return found
