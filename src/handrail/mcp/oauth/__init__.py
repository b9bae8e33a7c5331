"""OAuth logins, on django-oauth-toolkit. Importing this loads nothing of the toolkit, so ``settings.py`` may."""

from handrail.mcp.oauth.authenticator import OAuth
from handrail.mcp.oauth.settings import provider_settings

__all__ = ["OAuth", "provider_settings"]
