"""This module defines the request that the site's middleware is given for a call."""

import copy
from collections.abc import Mapping
from functools import cached_property, lru_cache
from typing import Any
from urllib.parse import unquote, urlsplit

from django.conf import settings
from django.contrib.messages.storage.base import BaseStorage
from django.http import HttpRequest
from django.urls import (
    NoReverseMatch,
    ResolverMatch,
    URLResolver,
    get_resolver,
    get_script_prefix,
    get_urlconf,
    reverse,
)
from django.utils.translation import get_language

from handrail.conf import setting
from handrail.exceptions import ToolError
from handrail.tools.sessions import Session, keys_of_login

OWN_PATH = "/handrail/call/"
"""A call without a web request has this path, unless it is given an admin page's."""


class SiteRequest(HttpRequest):
    """This is a call as a request from its user, with its session. The rest comes from the web request, if any.

    ``page`` is the URL name of an admin page, whose address the request then has.
    """

    def __init__(
        self, user: Any, keys: Mapping[str, Any] | None, real: HttpRequest | None, method: str, page: str | None = None
    ) -> None:
        self._user, self._real, self._base = user, real, real or HttpRequest()
        self._keys = keys_of_login(real, user) if keys is None else keys
        self._messages = BaseStorage(self)
        self._address = _address(real, page)
        self.method = method
        self.META = {**(real.META if real else _meta()), "REQUEST_METHOD": method}
        self.META["PATH_INFO"] = self._address["path_info"]
        self.LANGUAGE_CODE = get_language() or settings.LANGUAGE_CODE
        self.address_was_read = False
        self.admin_answers: dict[str, Exception | None] = {}
        """The middleware's refusal, or ``None``, for each admin page or whole admin site that it has been asked for."""
        self.admin_page: str | None = None
        """The URL name of the admin page as whose view the call runs."""
        self.reasons: dict[str, None] = {}
        """These say why an admin was closed to this call."""
        self._own = {*vars(self)}

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name in self._address:
            self.address_was_read = True
            return self._address[name]
        return getattr(self._base, name)

    def again(self, user: Any, page: str) -> "SiteRequest":
        """Return the same request for another page, as it was before any middleware."""
        return SiteRequest(user, dict(self._keys or {}), self._real, self.method or "GET", page)

    @property
    def given_keys(self) -> Mapping[str, Any] | None:
        return self._keys

    @property
    def web_request(self) -> HttpRequest | None:
        return self._real

    def check_session(self) -> None:
        """Raise if the site's code has missed a session key, even where it caught that error."""
        if "_session" in vars(self):
            self._session.check()

    def take_added(self) -> dict[str, Any]:
        """Remove and return the public attributes that middleware has added."""
        return {name: vars(self).pop(name) for name in vars(self).keys() - self._own if not name.startswith("_")}

    @property
    def user(self) -> Any:
        return self._user

    @user.setter
    def user(self, user: Any) -> None:
        # Middleware may add to the user, as django-otp does, but only the credential says who that is.
        if user is not None and user.pk == self._user.pk:
            self._user = user

    @property
    def auser(self) -> Any:
        async def auser() -> Any:
            return self._user

        return auser

    @auser.setter
    def auser(self, auser: Any) -> None:
        """Keep the credential's user."""

    @cached_property
    def _session(self) -> Session:
        return Session({} if self._keys is None and self._user.is_anonymous else self._keys)

    @property  # type: ignore[override]
    def session(self) -> Session:
        return self._session

    @session.setter
    def session(self, session: Any) -> None:
        """Keep the call's session. A cookie's may be someone else's, and would be stored."""

    @property
    def body(self) -> bytes:
        return self._real.body if self._real else b""

    @property
    def scheme(self) -> str | None:
        if self._real is not None:
            return self._real.scheme
        return urlsplit(setting("SITE_URL") or "").scheme or ("http" if settings.DEBUG else "https")

    def get_host(self) -> str:
        if self._real is not None:
            return self._real.get_host()
        if not setting("SITE_URL") and any(host.startswith(".") for host in settings.ALLOWED_HOSTS):
            raise ToolError('The site has many hosts, and asks which this call is for. Set HANDRAIL["SITE_URL"].')
        return str(self.META["HTTP_HOST"])


def _meta() -> dict[str, str]:
    """Return what a web server would say of a request from this machine."""
    named = next((host for host in settings.ALLOWED_HOSTS if host != "*" and not host.startswith(".")), "localhost")
    host = urlsplit(setting("SITE_URL") or "").netloc or named
    name = urlsplit(f"//{host}").hostname or host
    return {"HTTP_HOST": host, "SERVER_NAME": name, "SERVER_PORT": "443", "REMOTE_ADDR": "127.0.0.1"}


def page_path(page: str, real: HttpRequest | None) -> str | None:
    """Return the ``path_info`` of a URL name, or ``None`` if the site does not serve it."""
    try:
        return "/" + unquote(reverse(page, getattr(real, "urlconf", None))).removeprefix(get_script_prefix())
    except (NoReverseMatch, AttributeError):  # The second is for a project without ROOT_URLCONF.
        return None


def _address(real: HttpRequest | None, page: str | None) -> dict[str, Any]:
    match = getattr(real, "resolver_match", None)
    sent = real.META.get("PATH_INFO", real.path_info) if real else OWN_PATH
    if page is None or (path := page_path(page, real)) is None:
        match = match or ResolverMatch(_address, (), {}, "handrail-call")
        return {"path": real.path if real else sent, "path_info": sent, "resolver_match": match}
    found = _resolve(get_resolver(getattr(real, "urlconf", None) or get_urlconf()), path)
    if match is not None and match.kwargs:
        # The web request's URL may name the tenant.
        found = ResolverMatch(found.func, (), match.kwargs, found.url_name, [*found.app_names], [*found.namespaces])
    # Middleware that finds the tenant at the start of the path has taken that part off the web request's.
    prefix = sent.removesuffix(real.path_info) if real and sent.endswith(real.path_info) else ""
    script = real.path.removesuffix(sent) if real and real.path.endswith(sent) else get_script_prefix().rstrip("/")
    return {"path": script + prefix + path, "path_info": prefix + path, "resolver_match": found}


@lru_cache(maxsize=512)
def _resolve(resolver: URLResolver, path: str) -> ResolverMatch:
    return resolver.resolve(path)


def share_additions(source: Any, user: Any) -> None:
    """Give ``user`` what middleware has added to another instance of that user, such as ``is_verified``."""
    if source is not user and source.pk == user.pk:
        # Either may be a lazy object, whose copy is a plain instance.
        had = vars(copy.copy(user))
        for name, value in vars(copy.copy(source)).items():
            if name not in had and not name.startswith("_"):
                setattr(user, name, value)
