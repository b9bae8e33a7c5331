"""This module holds the scopes, and the toolkit's settings that MCP clients need."""

from hashlib import sha256
from typing import Any

# These stay out of the toolkit's SCOPES, so that only Handrail's consent page grants them.
READ = "mcp:read"
WRITE = "mcp:write"
SCOPES = (READ, WRITE)
AGENT_ACCESS_PREFIX = "hra_"


REQUIRED: dict[str, tuple[Any, str]] = {
    "OAUTH2_VALIDATOR_CLASS": (
        "handrail.mcp.oauth.validator.Validator",
        "no client can log in, and a client that registered itself could ask for the site's other APIs",
    ),
    "CIMD_METADATA_FETCHER": (
        "handrail.mcp.oauth.documents.Fetcher",
        "the client documents of claude.ai and ChatGPT are refused",
    ),
    "RESOURCE_SERVER_TOKEN_RESOURCE_VALIDATOR": (
        "handrail.mcp.oauth.validator.reaches_other_api",
        "a token for an MCP server can open the site's other APIs",
    ),
    "ALLOW_LOCALHOST_LOOPBACK": (True, "Claude Code, which listens on any free port of localhost, cannot log in"),
    "ALLOW_URI_WILDCARDS": (False, "a client could have codes sent to hosts that it never named"),
    "COMPLIANT_BCP_RFC9700_TOKEN_STORAGE": (True, "anyone who reads the database gets working tokens"),
    "ROTATE_REFRESH_TOKEN": (True, "a stolen refresh token keeps working"),
    "REFRESH_TOKEN_REUSE_PROTECTION": (True, "the use of a stolen refresh token goes unnoticed"),
    "REFRESH_TOKEN_GRACE_PERIOD_SECONDS": (0, "a repeated refresh gets empty tokens, since only hashes are kept"),
}
"""A site must keep these settings. Each has its value, and what happens with another."""

_ADJUSTABLE: dict[str, Any] = {
    "ACCESS_TOKEN_EXPIRE_SECONDS": 60 * 60,
    "REFRESH_TOKEN_EXPIRE_SECONDS": 30 * 24 * 60 * 60,
    "ACCESS_TOKEN_ADMIN_CLASS": "handrail.mcp.oauth.admin.AccessTokenAdmin",
    "APPLICATION_ADMIN_CLASS": "handrail.mcp.oauth.admin.ApplicationAdmin",
    "GRANT_ADMIN_CLASS": "handrail.mcp.oauth.admin.ConnectionAdmin",
    "ID_TOKEN_ADMIN_CLASS": "handrail.mcp.oauth.admin.ConnectionAdmin",
    "REFRESH_TOKEN_ADMIN_CLASS": "handrail.mcp.oauth.admin.RefreshTokenAdmin",
    "ALLOWED_REDIRECT_URI_SCHEMES": ("https", "http"),
    "CIMD_ENABLED": True,
    "CIMD_ALLOWED_HOSTS": ("*",),
    "CIMD_REGISTRATION_PERMISSION_CLASSES": ("handrail.mcp.oauth.documents.FetchPermission",),
    "DCR_ENABLED": True,
    # This shuts the toolkit's own registration view, which also registers clients that need no person's consent.
    "DCR_REGISTRATION_PERMISSION_CLASSES": (),
    "COMPLIANT_BCP_RFC9700_ACCESS_TOKEN_TRANSPORT": True,
    "COMPLIANT_BCP_RFC9700_AUTHZ_RESPONSE_ISS": True,
    "COMPLIANT_BCP_RFC9700_IMPLICIT_GRANT": True,
    "COMPLIANT_BCP_RFC9700_PASSWORD_GRANT": True,
    "COMPLIANT_BCP_RFC9700_PKCE_METHOD": True,
}


def provider_settings(**changes: Any) -> dict[str, Any]:
    """Return the value for ``OAUTH2_PROVIDER``. A keyword replaces Handrail's value of that setting."""
    return {name: value for name, (value, _) in REQUIRED.items()} | _ADJUSTABLE | changes


def is_for_mcp(scope: str) -> bool:
    return any(name in SCOPES for name in scope.split())


def checksum(secret: str) -> str:
    """Hash a token as the toolkit stores it."""
    return sha256(secret.encode()).hexdigest()


def asks_to_write(scope: str) -> bool:
    # Clients add scopes of their own, such as offline_access. They get none of those, and lose nothing by it.
    wanted = set(scope.split()) & set(SCOPES)
    return WRITE in wanted or not wanted
