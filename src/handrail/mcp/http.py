"""A site imports this module to load the official SDK before its first request."""

import handrail.mcp.transports.http  # noqa: F401
