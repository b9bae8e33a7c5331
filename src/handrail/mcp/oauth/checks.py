"""This module holds the system checks of OAuth."""

from collections.abc import Iterator
from importlib.util import find_spec
from typing import Any

from django.apps import apps
from django.conf import settings
from django.contrib.admin.sites import all_sites
from django.core.checks import CheckMessage, Error
from django.template import TemplateDoesNotExist
from django.template.loader import get_template
from django.urls import Resolver404, resolve
from django.utils.module_loading import import_string

from handrail.mcp.oauth.addresses import ISSUER_METADATA, login_url, metadata_path, routed_servers
from handrail.mcp.oauth.settings import REQUIRED, provider_settings
from handrail.mcp.server import Server
from handrail.tools.wording import nearest

_HELPER = "Set OAUTH2_PROVIDER = provider_settings(), from handrail.mcp.oauth. It takes your own settings as keywords."


def check_oauth(**kwargs: Any) -> list[CheckMessage]:
    servers = routed_servers() if getattr(settings, "ROOT_URLCONF", None) else []
    if not servers:
        return []
    if not apps.is_installed("oauth2_provider"):
        install = "" if find_spec("oauth2_provider") else "Install Handrail with its extra, django-handrail[oauth]. "
        text = f"Server {servers[0].name!r} uses OAuth, and django-oauth-toolkit is not an installed app."
        return [Error(text, hint=f'{install}Add "oauth2_provider" to INSTALLED_APPS, and migrate.', id="handrail.E101")]
    return [*_check_settings(), *_check_routes(servers), *_check_pages(), *_check_admins()]


def _check_settings() -> Iterator[CheckMessage]:
    from oauth2_provider.settings import DEFAULTS

    if not (chosen := getattr(settings, "OAUTH2_PROVIDER", None)):
        yield Error("OAuth needs the setting OAUTH2_PROVIDER.", hint=_HELPER, id="handrail.E102")
        return
    for name in chosen.keys() - DEFAULTS.keys():
        yield Error(
            f"OAUTH2_PROVIDER has no setting {name!r}.", nearest(name, DEFAULTS, "settings"), id="handrail.E103"
        )
    values = DEFAULTS | chosen
    for name, (wanted, otherwise) in REQUIRED.items():
        extensible = name in ("OAUTH2_VALIDATOR_CLASS", "CIMD_METADATA_FETCHER")
        if values[name] != wanted and not (extensible and _extends(values[name], wanted)):
            hint = f"Use {wanted!r}{' or a subclass' if extensible else ''}, as provider_settings() does."
            yield Error(f"OAUTH2_PROVIDER[{name!r}] is {values[name]!r}, so {otherwise}.", hint, id="handrail.E104")
    name = "CIMD_REGISTRATION_PERMISSION_CLASSES"
    (permission,) = provider_settings()[name]
    if values["CIMD_ENABLED"] and permission not in values[name]:
        text = f"OAUTH2_PROVIDER[{name!r}] lets anyone, logged in or not, make the site fetch a URL."
        yield Error(text, f"Include {permission!r}, as provider_settings() does.", id="handrail.E104")


def _extends(path: str, base: str) -> bool:
    try:
        return issubclass(import_string(path), import_string(base))
    except (ImportError, AttributeError, TypeError):
        return False


def _check_routes(servers: list[Server]) -> Iterator[CheckMessage]:
    expected = {ISSUER_METADATA: "metadata"} | {metadata_path(server): "resource" for server in servers}
    for path, name in expected.items():
        try:
            reached = resolve(f"/{path}").view_name
        except Resolver404:
            reached = None
        if reached != f"handrail-oauth-{name}":
            yield Error(
                f"Clients look for /{path}, which reaches {reached or 'no view'} and not Handrail.",
                hint="Put *server.urls in the root urlpatterns, above any pattern that matches this path, and under no "
                'prefix or namespace. To move the endpoint, pass Server(path="api/mcp").',
                id="handrail.E105",
            )


def _check_pages() -> Iterator[CheckMessage]:
    if login_url() is None:
        text = f"OAuth needs a page on which people log in, and LOGIN_URL ({settings.LOGIN_URL!r}) leads to none."
        yield Error(text, hint="Point LOGIN_URL at your login view, or add the admin's URLs.", id="handrail.E106")
    try:
        get_template("handrail/oauth/consent.html")
    except TemplateDoesNotExist:
        hint = 'Give TEMPLATES a DjangoTemplates backend with "APP_DIRS": True.'
        yield Error("The consent page's template cannot be found.", hint=hint, id="handrail.E107")


def _check_admins() -> Iterator[CheckMessage]:
    """Find each page, on any admin site, on which someone could take over a connection or widen it."""
    if not apps.is_installed("django.contrib.admin"):
        return
    from oauth2_provider import models

    from handrail.mcp.oauth.admin import AccessTokenAdmin, ApplicationAdmin, ConnectionAdmin, RefreshTokenAdmin

    wanted = {
        models.get_access_token_model(): AccessTokenAdmin,
        models.get_application_model(): ApplicationAdmin,
        models.get_device_grant_model(): ConnectionAdmin,
        models.get_grant_model(): ConnectionAdmin,
        models.get_id_token_model(): ConnectionAdmin,
        models.get_refresh_token_model(): RefreshTokenAdmin,
    }
    for model in apps.get_models():
        if (base := wanted.get(model._meta.concrete_model)) is None:
            continue
        for site in all_sites:
            if site.is_registered(model) and not isinstance(site.get_model_admin(model), base):
                yield Error(
                    f"The admin of {model._meta.label} on the site {site.name!r} may let staff take over a connection.",
                    hint=f"Use {base.__module__}.{base.__name__}, or a subclass.",
                    id="handrail.E108",
                )
