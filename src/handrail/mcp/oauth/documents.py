"""Clients whose id is the URL of their own metadata document."""

import logging
from typing import Any

from oauth2_provider.cimd import CIMDError, HostAllowlistCIMDPermission, SafeMetadataFetcher
from pydantic import ValidationError

from handrail.mcp.oauth.clients import Description, problems
from handrail.mcp.oauth.validator import is_consent
from handrail.tools.wording import quoted

logger = logging.getLogger("handrail")


class Fetcher(SafeMetadataFetcher):  # type: ignore[misc]
    """The toolkit's guarded fetch, keeping of each document what this site can honour.

    The toolkit refuses a whole document for one thing that it lacks. Claude's lists a further grant type. ChatGPT's
    prefers ``private_key_jwt``, and also supports ``none``.
    """

    def fetch(self, client_id: str) -> tuple[dict[str, Any], int]:
        try:
            document, seconds = super().fetch(client_id)
            return _honoured(document, client_id), seconds
        except CIMDError as error:
            logger.warning("The client document %s was refused: %s", quoted(client_id, 255), quoted(str(error), 500))
            raise


class FetchPermission(HostAllowlistCIMDPermission):  # type: ignore[misc]
    """Only a logged-in person on the consent page makes the site fetch a URL."""

    def has_permission(self, request: Any, client_id: str) -> bool:
        return is_consent(request) and super().has_permission(request, client_id)


def _honoured(document: dict[str, Any], client_id: str) -> dict[str, Any]:
    if document.get("client_id") != client_id or len(client_id) > 255:
        raise CIMDError("client_id: it must be the document's own URL, of up to 255 characters")
    if document.keys() & {"client_secret", "client_secret_expires_at"}:
        raise CIMDError("client_secret: a public document cannot have one")
    try:
        description = Description.model_validate(document)
    except ValidationError as error:
        raise CIMDError(problems(error)) from None
    if not description.auth_method(("none",), "none"):
        raise CIMDError("token_endpoint_auth_method: the client must support none")
    return document | description.model_dump() | {"token_endpoint_auth_method": "none"}
