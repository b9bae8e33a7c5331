"""This module holds the forms that make a bearer token and an unattended agent."""

from typing import Any

from django import forms
from django.core.exceptions import ValidationError
from django.http import HttpRequest
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from handrail import tokens
from handrail.connections.reach import reaches_no_tool, token_servers
from handrail.db.users import user_named
from handrail.models import Token
from handrail.tools.sessions import keys_of_login


class TokenForm(forms.Form):
    """This form makes a token. Only a superuser may name another user."""

    for_agent = False

    user = forms.CharField(
        label=_("User"),
        widget=forms.TextInput({"class": "vTextField"}),
        help_text=_("The name with which they sign in. The token acts as this user, and can do no more than they can."),
    )
    name = forms.CharField(
        label=_("Name"),
        max_length=100,
        required=False,
        widget=forms.TextInput({"class": "vTextField"}),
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

    def __init__(self, request: HttpRequest) -> None:
        names = sorted({name for server in token_servers(agents=self.for_agent) for name in server.catalogue()})
        data = request.POST if request.method == "POST" else None
        super().__init__(data, initial={"user": request.user.get_username()})
        self.request = request
        self.fields["tools"].choices = [(name, name) for name in names]  # type: ignore[attr-defined]
        # Comparing permissions would not do: rules about rows can give anyone something that the maker lacks.
        self.fields["user"].disabled = not getattr(request.user, "is_superuser", False)

    def clean_tools(self) -> list[str] | None:
        return self.cleaned_data["tools"] or None

    def clean_user(self) -> Any:
        if self.fields["user"].disabled:
            return self.request.user
        if (user := user_named(self.cleaned_data["user"])) is None:
            raise ValidationError(gettext("Nobody signs in with this name."))
        if not user.is_active:
            raise ValidationError(gettext("This user is not active, so a token would not work."))
        return user

    def clean(self) -> None:
        if self.errors:
            return
        values = self.cleaned_data
        # Another user must not get this login's tenant or its second factor.
        values["session"] = keys_of_login(self.request, values["user"])
        token = Token(**{name: values[name] for name in ("user", "read_only", "tools", "session")})
        token.client_id = "new" if self.for_agent else ""
        if token.tools and reaches_no_tool(token, self.request):
            if token.read_only:
                message = gettext("A read-only token of this user could call none of these tools.")
            else:
                message = gettext("This user may call none of these tools.")
            self.add_error("tools", message)

    def save(self) -> tuple[Token, str]:
        """Make the token, and return it with its secret."""
        return tokens.issue(**self.cleaned_data)


class AgentForm(TokenForm):
    """This form makes an unattended agent, which has the same limits as a token."""

    for_agent = True

    name = forms.CharField(
        label=_("Name"),
        max_length=100,
        widget=forms.TextInput({"class": "vTextField"}),
        help_text=_("What the agent does. The history shows this name beside its changes."),
    )
    jwks = forms.CharField(
        label=_("Public key"),
        required=False,
        max_length=8192,
        widget=forms.Textarea({"class": "vLargeTextField", "rows": 5, "spellcheck": "false"}),
        help_text=_("If the agent signs with a private key, paste the public one, as PEM. Otherwise it gets a secret."),
    )

    def clean_jwks(self) -> dict[str, Any] | None:
        from handrail.mcp.oauth.keys import keys_of_pem  # Cryptography is slow to import.

        try:
            return keys_of_pem(pem) if (pem := self.cleaned_data["jwks"]) else None
        except ValueError:
            message = gettext(
                "Paste a public key that starts with -----BEGIN PUBLIC KEY-----: RSA of at least 2048 bits, EC or "
                "EdDSA. The private key stays with the agent."
            )
            raise ValidationError(message) from None

    def save(self) -> tuple[Token, str]:
        """Make the agent, and return it with its secret, if it has one."""
        from handrail.mcp.oauth.agents import add_agent  # The toolkit may not be installed.

        return add_agent(**self.cleaned_data)
