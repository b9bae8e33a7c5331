"""This package adds OAuth logins. Importing it loads nothing of django-oauth-toolkit, so ``settings.py`` may."""

from handrail.mcp.oauth.authenticator import OAuth
from handrail.mcp.oauth.settings import provider_settings

__all__ = ["OAuth", "provider_settings"]
