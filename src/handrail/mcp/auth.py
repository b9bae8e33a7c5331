"""This module finds out who sent a request."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import KW_ONLY, dataclass
from functools import cache
from importlib import import_module
from typing import Any, ClassVar

from django.conf import settings
from django.http import HttpRequest
from django.urls import URLPattern, URLResolver

from handrail.db.users import read_afresh
from handrail.mcp.protocol.jsonrpc import UNAUTHENTICATED, ProtocolError
from handrail.tools import DefinitionError
from handrail.tools.schema.signatures import synchronous

_ARRIVED_AS = "_handrail_arrived_as"


@dataclass(slots=True)
class Grant:
    """A grant is a user with the limits of their credential."""

    user: Any
    _: KW_ONLY
    name: str = ""
    """History records this name of the credential."""
    connection: str = ""
    """History records this id too, which tells the credential from every other for as long as it lasts."""
    read_only: bool = False
    tools: Collection[str] | None = None
    """The grant reaches only these tools, or all for ``None``."""
    step_up: Mapping[str, str] | None = None
    """If the client can widen a read-only grant, write tools are listed, and a call to one gets a 403 whose
    ``WWW-Authenticate`` header has ``error="insufficient_scope"`` and these parameters."""
    session: Mapping[str, Any] | None = None
    """These are the site's session keys, such as a tenant. With ``None``, a call fails if the site asks for one."""


class Unauthenticated(ProtocolError):
    """An authenticator raises this for a bad credential of its own kind. The client sees the message."""

    def __init__(self, message: str) -> None:
        super().__init__(UNAUTHENTICATED, message, status=401)


class Authenticator:
    """An authenticator identifies requests to a ``Server``, which tries each of its own in order."""

    sets_state: ClassVar[bool] = True
    """It may set a tenant on the thread or the request, so it runs again after the site's middleware."""
    extensions: ClassVar[Collection[str]] = ()
    """A server with this authenticator declares these extensions of MCP."""

    def authenticate(self, request: HttpRequest, server: Any) -> Grant | None:
        """Return a grant, or ``None`` to let the next authenticator try. May raise ``Unauthenticated``."""
        raise NotImplementedError

    def challenge(self, request: HttpRequest, server: Any) -> Mapping[str, str]:
        """Return parameters for the ``WWW-Authenticate: Bearer`` header of a 401."""
        return {}

    def urls(self, server: Any) -> list[URLPattern | URLResolver]:
        """Return routes to add to ``server.urls``, such as metadata for discovery."""
        return []


def bearer(request: HttpRequest) -> str:
    """Return the token in the ``Authorization: Bearer`` header, or an empty string."""
    scheme, _, token = str(request.META.get("HTTP_AUTHORIZATION", "")).strip().partition(" ")
    return token.strip() if scheme.lower() == "bearer" else ""


class Tokens(Authenticator):
    """This authenticator accepts the tokens that ``manage.py handrail token`` issues."""

    sets_state = False

    def authenticate(self, request: HttpRequest, server: Any) -> Grant | None:
        tokens, secret = _tokens(), bearer(request)
        if not secret.startswith(tokens.PREFIX):
            return None
        try:
            token = tokens.verify(secret)
        except tokens.InvalidToken as error:
            raise Unauthenticated(str(error)) from None
        return Grant(**token._asdict())


class Anonymous(Authenticator):
    """This authenticator lets everyone in as ``AnonymousUser``, who passes ``ANY_USER``."""

    sets_state = False

    def authenticate(self, request: HttpRequest, server: Any) -> Grant:
        return Grant(_anonymous(), session={})


class _Function(Authenticator):
    """This wraps a site's callable, which takes the request and returns a user, a ``Grant`` or ``None``."""

    def __init__(self, function: Callable[[HttpRequest], Any]) -> None:
        self._function = synchronous(function)

    def authenticate(self, request: HttpRequest, server: Any) -> Grant | None:
        found = self._function(request)
        if not found:
            return None
        grant = found if isinstance(found, Grant) else Grant(found)
        if not hasattr(grant.user, "is_anonymous"):
            raise DefinitionError(f"An auth callable returns a user, a Grant or None, not a {type(found).__name__}.")
        return None if grant.user.is_anonymous else grant


def authenticators(declared: Any, owner: str) -> tuple[Authenticator, ...]:
    """Read an ``auth=`` argument."""
    every = list(declared) if isinstance(declared, list | tuple) else [declared]
    every = [one() if isinstance(one, type) and issubclass(one, Authenticator) else one for one in every]
    if not every or not all(isinstance(one, Authenticator) or callable(one) for one in every):
        raise DefinitionError(
            f"{owner} has auth={declared!r}. Give it Tokens(), a callable of the request, an Authenticator or a list "
            "of them. To let everyone in, give it handrail.mcp.Anonymous()."
        )
    return tuple(one if isinstance(one, Authenticator) else _Function(one) for one in every)


def authenticate(request: HttpRequest, server: Any) -> Grant:
    """Identify the request afresh, and make its ``user`` the grant's. Raises ``Unauthenticated``."""
    state, session = vars(request), None
    # Browsers send cookies unasked and the endpoint has no CSRF check, so no authenticator may see a session's user.
    if "HTTP_COOKIE" in request.META and _has_session(request):
        act_as(request, _anonymous())
        if (session := state.get("session")) is not None:
            request.session = type(session)()
    elif _ARRIVED_AS in state:
        # An authenticator that reads request.user would take the last grant's user, without that grant's limits.
        act_as(request, _anonymous() if (user := state[_ARRIVED_AS]) is None else read_afresh(user))
    state.setdefault(_ARRIVED_AS, state.get("user"))
    auth: tuple[Authenticator, ...] = server.auth
    try:
        for authenticator in auth:
            if (grant := authenticator.authenticate(request, server)) is not None:
                if not (grant.user.is_active or grant.user.is_anonymous):
                    raise Unauthenticated("This user is not active.")
                act_as(request, grant.user)
                return grant
        if bearer(request):
            raise Unauthenticated("This server does not know that token. Check that all of it was copied.")
        raise Unauthenticated("This server needs a token. Send the header `Authorization: Bearer TOKEN`.")
    except Unauthenticated as refusal:
        parameters = {"error": "invalid_token"} if bearer(request) else {}
        for authenticator in auth:
            parameters |= authenticator.challenge(request, server)
        refusal.headers = challenge(parameters)
        raise
    finally:
        if session is not None:
            request.session = session


def _has_session(request: HttpRequest) -> bool:
    # A site's own session middleware may give the cookie another name.
    key = getattr(getattr(request, "session", None), "session_key", None)
    return settings.SESSION_COOKIE_NAME in request.COOKIES or key in request.COOKIES.values()


def _anonymous() -> Any:
    return _anonymous_class()()


# A server may be defined before the models are loaded, and an import statement is slow to repeat for each request.
@cache
def _anonymous_class() -> Any:
    return import_module("django.contrib.auth.models").AnonymousUser


@cache
def _tokens() -> Any:
    return import_module("handrail.tokens")


def challenge(parameters: Mapping[str, str]) -> dict[str, str]:
    """Build a ``WWW-Authenticate`` header."""
    escaped = {name: value.replace("\\", "\\\\").replace('"', '\\"') for name, value in parameters.items()}
    listed = ", ".join(f'{name}="{value}"' for name, value in (escaped or {"realm": "mcp"}).items())
    return {"WWW-Authenticate": f"Bearer {listed}"}


def act_as(request: HttpRequest, user: Any) -> None:
    async def auser() -> Any:
        return user

    request.user = user
    request.auser = auser
