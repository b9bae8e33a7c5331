"""What a person can grant.

These stay out of the toolkit's ``SCOPES``, so that only Handrail's consent page gives them out.
"""

READ = "mcp:read"
WRITE = "mcp:write"
SCOPES = (READ, WRITE)


def is_for_mcp(scope: str) -> bool:
    return any(name in SCOPES for name in scope.split())
