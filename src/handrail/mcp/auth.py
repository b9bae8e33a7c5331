"""Who a request is from, and how much of that user's power it carries."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from types import ModuleType
from typing import TYPE_CHECKING, Any

from django.conf import settings
from django.http import HttpRequest

from handrail.mcp.jsonrpc import UNAUTHENTICATED, ProtocolError
from handrail.tools import DefinitionError
from handrail.tools.signatures import synchronous
from handrail.users import read_afresh

if TYPE_CHECKING:
    from django.urls import URLPattern, URLResolver

    from handrail.mcp.server import Server

_ARRIVED_AS = "_handrail_arrived_as"


@dataclass(slots=True)
class Grant:
    """A user, and the limits of the credential that they came with."""

    user: Any
    _: KW_ONLY
    name: str = ""
    """The credential's name, for the record."""
    read_only: bool = False
    tools: Collection[str] | None = None
    """The only tools that it reaches, or ``None`` for all."""
    step_up: Mapping[str, str] | None = None
    """For a read-only grant that its client can widen: write tools are listed, and a call to one gets a 403 whose
    ``WWW-Authenticate`` header has ``error="insufficient_scope"`` and these parameters."""


class Unauthenticated(ProtocolError):
    """Raised by an authenticator for a credential of its own kind that is no good. The client sees the message."""

    def __init__(self, message: str) -> None:
        super().__init__(UNAUTHENTICATED, message, status=401)


class Authenticator:
    """One way to identify a request. A server tries its authenticators in order."""

    def authenticate(self, request: HttpRequest, server: "Server") -> Grant | None:
        """The grant, or ``None`` to leave the request to the next authenticator. May raise ``Unauthenticated``."""
        raise NotImplementedError

    def challenge(self, request: HttpRequest, server: "Server") -> Mapping[str, str]:
        """Parameters for the ``WWW-Authenticate: Bearer`` header of a 401."""
        return {}

    def urls(self, server: "Server") -> "list[URLPattern | URLResolver]":
        """Routes to add to ``server.urls``, such as metadata for discovery."""
        return []


def bearer(request: HttpRequest) -> str:
    """The token in the request's ``Authorization: Bearer`` header, or an empty string."""
    scheme, _, token = str(request.META.get("HTTP_AUTHORIZATION", "")).strip().partition(" ")
    return token.strip() if scheme.lower() == "bearer" else ""


class Tokens(Authenticator):
    """Handrail's own tokens, as ``manage.py handrail token`` issues them."""

    @cached_property
    def _tokens(self) -> ModuleType:
        # A server may be defined before the models are loaded.
        from handrail import tokens

        return tokens

    def authenticate(self, request: HttpRequest, server: "Server") -> Grant | None:
        secret = bearer(request)
        if not secret.startswith(self._tokens.PREFIX):
            return None
        try:
            token = self._tokens.verify(secret)
        except self._tokens.InvalidToken as error:
            raise Unauthenticated(str(error)) from None
        return Grant(token.user, name=token.name, read_only=token.read_only, tools=token.tools)


class Anonymous(Authenticator):
    """Lets everyone in, as Django's ``AnonymousUser``. That user passes ``ANY_USER``."""

    @cached_property
    def _model(self) -> type[Any]:
        from django.contrib.auth.models import AnonymousUser

        return AnonymousUser

    def authenticate(self, request: HttpRequest, server: "Server") -> Grant:
        return Grant(self._model())


class _Function(Authenticator):
    """A site's own callable, which takes the request and returns a user, a ``Grant`` or ``None``."""

    def __init__(self, function: Callable[[HttpRequest], Any]) -> None:
        self._function = synchronous(function)

    def authenticate(self, request: HttpRequest, server: "Server") -> Grant | None:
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


def authenticate(request: HttpRequest, server: "Server") -> Grant:
    """Identify the request afresh, and make its ``user`` the grant's. Raises ``Unauthenticated``."""
    state, session = vars(request), None
    # Browsers send cookies unasked and the endpoint has no CSRF check, so no authenticator may see a session's user.
    if "HTTP_COOKIE" in request.META and _has_session(request):
        _restore_user(request, None)
        if (session := state.get("session")) is not None:
            request.session = type(session)()
    elif _ARRIVED_AS in state:
        # An authenticator that reads request.user would take the last grant's user, without that grant's limits.
        _restore_user(request, state[_ARRIVED_AS])
    state.setdefault(_ARRIVED_AS, state.get("user"))
    try:
        for authenticator in server.auth:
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
        for authenticator in server.auth:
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


def _restore_user(request: HttpRequest, user: Any) -> None:
    from django.contrib.auth.models import AnonymousUser

    act_as(request, AnonymousUser() if user is None else read_afresh(user))


def challenge(parameters: Mapping[str, str]) -> dict[str, str]:
    escaped = {name: value.replace("\\", "\\\\").replace('"', '\\"') for name, value in parameters.items()}
    listed = ", ".join(f'{name}="{value}"' for name, value in (escaped or {"realm": "mcp"}).items())
    return {"WWW-Authenticate": f"Bearer {listed}"}


def act_as(request: HttpRequest, user: Any) -> None:
    async def auser() -> Any:
        return user

    request.user = user
    request.auser = auser
