"""What a client says about itself, in a registration or in its own document, cut down to what this site offers."""

import re
from typing import Annotated, Any
from urllib.parse import urlsplit

from django.core.exceptions import ValidationError as InvalidURI
from oauth2_provider.settings import oauth2_settings
from oauth2_provider.validators import AllowedURIValidator
from pydantic import BaseModel, Field, ValidationError, field_validator, model_validator

from handrail.mcp.oauth.addresses import is_loopback

GRANT_TYPES = ("authorization_code", "refresh_token")
AUTH_METHODS = ("none", "client_secret_basic", "client_secret_post")
MAX_REDIRECT_URIS = 20
SHOWN_NAME = 100


class Description(BaseModel):
    client_name: str = ""
    redirect_uris: Annotated[list[str], Field(max_length=MAX_REDIRECT_URIS)]
    grant_types: list[str] = list(GRANT_TYPES)
    token_endpoint_auth_method: str | None = None
    token_endpoint_auth_methods_supported: list[str] = []

    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, data: Any) -> Any:
        return {name: value for name, value in data.items() if value is not None} if isinstance(data, dict) else data

    @field_validator("client_name")
    @classmethod
    def _one_line(cls, name: str) -> str:
        # Control characters could reorder the text around the name on the consent page.
        return "".join(filter(str.isprintable, " ".join(name.split())))[:SHOWN_NAME]

    @field_validator("redirect_uris")
    @classmethod
    def _usable_uris(cls, uris: list[str]) -> list[str]:
        # An editor may list its own scheme beside a loopback address, and can log in with either.
        if usable := list(filter(_is_usable, uris)):
            return usable
        raise ValueError(
            "send an https URL, or an http URL on localhost, with no fragment. Another scheme must be in the site's "
            "ALLOWED_REDIRECT_URI_SCHEMES"
        )

    @field_validator("grant_types")
    @classmethod
    def _offered_grants(cls, wanted: list[str]) -> list[str]:
        if "authorization_code" not in wanted:
            raise ValueError("include authorization_code, since a person must approve each login")
        return list(GRANT_TYPES)

    def auth_method(self, offered: tuple[str, ...], default: str) -> str | None:
        """The client's first choice among those offered."""
        choices = [self.token_endpoint_auth_method or default, *self.token_endpoint_auth_methods_supported]
        return next((method for method in choices if method in offered), None)


def problems(error: ValidationError) -> str:
    return "; ".join(
        f"{'.'.join(map(str, problem['loc'])) or 'body'}: {problem['msg'].removeprefix('Value error, ')}"
        for problem in error.errors()[:5]
    )


def _is_usable(uri: str) -> bool:
    # The toolkit stores the list joined by spaces, and a host outside ASCII could pass for another on the page.
    if not re.fullmatch(r"[!-~]+", uri):
        return False
    schemes = oauth2_settings.ALLOWED_REDIRECT_URI_SCHEMES
    try:
        AllowedURIValidator(schemes, "redirect", allow_path=True, allow_query=True)(uri)
        parts = urlsplit(uri)
        return parts.port != 0 and "@" not in parts.netloc and (parts.scheme != "http" or is_loopback(parts.hostname))
    except (InvalidURI, ValueError):
        return False
