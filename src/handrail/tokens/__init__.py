"""Bearer tokens: issuing, revoking and verifying them. Import this once the apps are loaded."""

from handrail.tokens.issuing import DEFAULT_DAYS, PREFIX, issue, revoke
from handrail.tokens.verifying import InvalidToken, Verified, verify

__all__ = ["DEFAULT_DAYS", "PREFIX", "InvalidToken", "Verified", "issue", "revoke", "verify"]
