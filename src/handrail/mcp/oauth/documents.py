"""This module reads what a client says about itself, in a registration or in a document at its URL."""

import re
from typing import Annotated, Any
from urllib.parse import urlsplit

from django.core.exceptions import ValidationError as InvalidURI
from oauth2_provider.cimd import CIMDError, HostAllowlistCIMDPermission, SafeMetadataFetcher
from oauth2_provider.settings import oauth2_settings
from oauth2_provider.validators import AllowedURIValidator
from pydantic import BaseModel, Field, ValidationError, field_validator, model_validator

from handrail.mcp.oauth.addresses import is_loopback
from handrail.mcp.oauth.keys import signing_keys, store_keys, stored_keys
from handrail.mcp.oauth.validator import is_consent
from handrail.tools.pipeline import logger
from handrail.tools.wording import quoted

GRANT_TYPES = ("authorization_code", "refresh_token")
SIGNED = "private_key_jwt"
AUTH_METHODS = ("none", "client_secret_basic", "client_secret_post", SIGNED)
MAX_REDIRECT_URIS = 20
SHOWN_NAME = 100


class Description(BaseModel):
    """A description is a client's metadata, cut down to what this site offers."""

    client_name: str = ""
    redirect_uris: Annotated[list[str], Field(max_length=MAX_REDIRECT_URIS)]
    grant_types: list[str] = list(GRANT_TYPES)
    token_endpoint_auth_method: str | None = None
    token_endpoint_auth_methods_supported: list[str] = []
    # These two matter only to a client that signs, so public_keys() checks them.
    jwks: Any = None
    jwks_uri: Any = None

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
        """Return the client's first choice among those offered."""
        choices = [self.token_endpoint_auth_method or default, *self.token_endpoint_auth_methods_supported]
        return next((method for method in choices if method in offered), None)

    def public_keys(self) -> dict[str, Any]:
        """Return the client's keys as arguments of ``store_keys``, or raise ``ValueError``."""
        if (self.jwks is None) == (self.jwks_uri is None):
            raise ValueError(f"jwks, jwks_uri: send exactly one of them with {SIGNED}")
        if self.jwks is not None:
            try:
                return {"jwks": signing_keys(self.jwks)}
            except ValueError as error:
                raise ValueError(f"jwks: {error}") from None
        url = self.jwks_uri
        is_https = isinstance(url, str) and re.fullmatch(r"https://[!-~]+", url)
        if not (is_https and HostAllowlistCIMDPermission().has_permission(None, url)):
            raise ValueError("jwks_uri: send an https URL on a host in the site's CIMD_ALLOWED_HOSTS")
        return {"url": url}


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


class Fetcher(SafeMetadataFetcher):  # type: ignore[misc]
    """This fetcher drops from a client's document what this site does not offer.

    The toolkit refuses a whole document for one thing that it lacks. Claude's lists a further grant type, and
    ChatGPT's has ``private_key_jwt``, which Handrail verifies itself.
    """

    def fetch(self, client_id: str) -> tuple[dict[str, Any], int]:
        try:
            document, seconds = super().fetch(client_id)
            return _cleaned(document, client_id), seconds
        except CIMDError as error:
            logger.warning("The client document %s was refused: %s", quoted(client_id, 255), quoted(str(error), 500))
            raise

    def fetch_json(self, url: str) -> dict[str, Any]:
        """Return the JSON object that holds a client's keys, under all the guards of a document's fetch."""
        document: dict[str, Any] = super().fetch(url)[0]
        return document


class FetchPermission(HostAllowlistCIMDPermission):  # type: ignore[misc]
    """This permission lets only a logged-in person on the consent page make the site fetch a URL."""

    def has_permission(self, request: Any, client_id: str) -> bool:
        return is_consent(request) and super().has_permission(request, client_id)


def _cleaned(document: dict[str, Any], client_id: str) -> dict[str, Any]:
    if document.get("client_id") != client_id or len(client_id) > 255:
        raise CIMDError("client_id: it must be the document's own URL, of up to 255 characters")
    if document.keys() & {"client_secret", "client_secret_expires_at"}:
        raise CIMDError("client_secret: a public document cannot have one")
    try:
        description = Description.model_validate(document)
    except ValidationError as error:
        raise CIMDError(problems(error)) from None
    # MCP requires a name of a document. A registration may leave it out.
    if not description.client_name:
        raise CIMDError("client_name: a document must give the name that people are shown")
    _keep_keys(description, client_id)
    return document | description.model_dump() | {"token_endpoint_auth_method": "none"}


def _keep_keys(description: Description, client_id: str) -> None:
    """Store where the keys of a client that signs are. One that also supports ``none`` need not use them."""
    is_public = bool(description.auth_method(("none",), "none"))
    try:
        if not description.auth_method((SIGNED,), "none"):
            raise ValueError(f"token_endpoint_auth_method: the client must support none or {SIGNED}")
        # Keys inside the document are read from it again, so that a change reaches connections that exist.
        store_keys(client_id, url=description.public_keys().get("url", client_id), required=not is_public)
    except ValueError as error:
        if not is_public:
            raise CIMDError(str(error)) from None
        stored_keys(client_id).delete()
