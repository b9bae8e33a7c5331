"""This module gives a call the site's session keys, such as a tenant, without a login and without storing anything."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from copy import deepcopy
from typing import Any

from django.contrib.sessions.backends.signed_cookies import SessionStore
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest

from handrail.exceptions import AccessError
from handrail.tools.wording import quoted

# These keys belong to one browser's login, so nothing keeps them and nobody has to give them.
_OF_ONE_LOGIN = frozenset(
    {
        *("_auth_user_id", "_auth_user_backend", "_auth_user_hash", "_csrftoken", "_messages", "_session_expiry"),
        *("_password_reset_token", SessionStore.TEST_COOKIE_NAME),
        # django-session-timeout, -session-security and -auto-logout would end a token as they end an idle login.
        *("_session_init_timestamp_", "_session_security", "django_auto_logout_last_request"),
    }
)
# Without django-otp's key a user is only not verified, which can show them nothing more.
_SAFE_TO_LACK = frozenset({"otp_device_id"})
_noted: ContextVar[list[str] | None] = ContextVar("handrail_missing_keys", default=None)


class SomeKeys(dict[str, Any]):
    """These session keys may not be all that the site needs, so a call fails if its code asks for another."""


class MissingKey(AccessError, PermissionDenied):
    """The site's code has asked for a session key whose value is not known."""

    def __init__(self, key: str) -> None:
        super().__init__(
            f"The site asks the session for the key {quoted(key)}, and this caller has not said what it holds. Make a "
            "new token in the admin, or connect again. On the command line, add --session KEY=VALUE, or --no-session "
            "if the key may be absent. In Python, pass session={...}."
        )


def site_keys(session: Any) -> dict[str, Any]:
    """Return the keys of a session that are the site's own."""
    return {key: value for key, value in session.items() if key not in _OF_ONE_LOGIN}


def keys_of_login(request: HttpRequest | None, user: Any) -> dict[str, Any] | None:
    """Return the site's keys from this request's session, or ``None`` unless ``user`` is logged in with it."""
    session = getattr(request, "session", None)
    if session is None or str(session.get("_auth_user_id")) != str(user.pk):
        return None
    return site_keys(session)


@contextmanager
def noting_missing_keys() -> Iterator[list[str]]:
    """Collect the absent keys that any call's session is asked for in this block."""
    token = _noted.set(missing := list[str]())
    try:
        yield missing
    finally:
        _noted.reset(token)


class Session(SessionStore):
    """This session lasts for one call. It notes each absent key that the site's code asks for."""

    def __init__(self, keys: Mapping[str, Any] | None = None) -> None:
        super().__init__()
        self.is_complete = keys is not None and not isinstance(keys, SomeKeys)
        self.missing: list[str] = []
        self.was_flushed = False
        if keys:
            self.update(deepcopy(site_keys(keys)))

    def check(self) -> None:
        """Raise ``MissingKey`` if a key was missed. An absent tenant often means every tenant."""
        for key in () if self.is_complete else self.missing:
            if key not in _SAFE_TO_LACK:
                raise MissingKey(key)

    def __contains__(self, key: Any) -> bool:
        found = super().__contains__(key)
        if not found and key not in _OF_ONE_LOGIN:
            self.missing.append(key)
            if (noted := _noted.get()) is not None:
                noted.append(key)
            self.check()
        return found

    def __getitem__(self, key: str) -> Any:
        if key not in self:
            raise KeyError(key)
        return super().__getitem__(key)

    def get(self, key: str, default: Any = None) -> Any:
        return super().get(key) if key in self else default

    def setdefault(self, key: str, value: Any = None) -> Any:
        return super().setdefault(key, self.get(key, value))

    def has_key(self, key: str) -> bool:
        return key in self

    async def aget(self, key: str, default: Any = None) -> Any:
        return self.get(key, default)

    async def asetdefault(self, key: str, value: Any) -> Any:
        return self.setdefault(key, value)

    async def ahas_key(self, key: str) -> bool:
        return key in self

    def flush(self) -> None:
        self.was_flushed = True
        super().flush()

    async def aflush(self) -> None:
        self.flush()
