"""Where a person logs in. Handrail has no password form of its own, which would go around a site's second factor."""

from django.conf import global_settings, settings
from django.shortcuts import resolve_url
from django.urls import NoReverseMatch, Resolver404, resolve, reverse


def login_url() -> str | None:
    """The site's ``LOGIN_URL``. Where that is Django's default and has no page, as in a new project, the admin's."""
    try:
        if settings.LOGIN_URL != global_settings.LOGIN_URL or _has_default_page():
            return resolve_url(settings.LOGIN_URL)
        return reverse("admin:login")
    except NoReverseMatch:
        return None


def _has_default_page() -> bool:
    try:
        # A CMS's last pattern matches every path.
        return "login" in resolve(global_settings.LOGIN_URL).route
    except Resolver404:
        return False
