"""This module says who is calling, and what a running tool can reach."""

from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Protocol

from asgiref.sync import sync_to_async
from django.http import HttpRequest

from handrail.db.transactions import UnitOfWork
from handrail.exceptions import InputError, Path, Problem
from handrail.tools.base import ENTITIES_AS_HANDLES, PYTHON, BaseTool, Invoker
from handrail.tools.client import Client
from handrail.tools.registry import registry
from handrail.tools.requests import SiteRequest
from handrail.tools.results import Failure, Result
from handrail.tools.wording import nearest, quoted

_NO_CLIENT = Client()


class Handles(Protocol):
    """This is the interface of ``ctx.handles``."""

    def store(self, value: Any) -> str: ...
    def resolve(self, handle: str) -> Any: ...
    def update(self, handle: str, value: Any) -> None: ...
    def delete(self, handle: str) -> None: ...
    def __contains__(self, handle: object) -> bool: ...


class Deferral:
    """This makes a job of a running call. A call that cannot become one has this base class, which does nothing."""

    def is_possible(self) -> bool:
        return False

    def take(self) -> None:
        """End the call here, if a worker can make it again."""


@dataclass(slots=True, kw_only=True)
class Caller:
    """This holds all that the pipeline needs to know about who calls."""

    user: Any
    invoker: Invoker = PYTHON
    request: HttpRequest | None = None
    tools: Mapping[str, Any] = registry
    """The catalogue: what ``ctx.call`` and ``run_steps`` can reach."""
    limited_to: Collection[str] | None = None
    """The only tools that the credential is good for."""
    read_only: bool = False
    allow_anonymous: bool = False
    client: Client = _NO_CLIENT
    credential: str = ""
    """The name of the token or grant, for the record."""
    connection: str = ""
    """The id of the token or grant, such as ``token:7``. It stays the same through a rename and every refresh."""
    client_name: str = ""
    server: str = ""
    """The name of the MCP server that the call came to."""
    session: Mapping[str, Any] | None = None
    """The site's session keys, such as a tenant. By default, those of ``request`` if the user is logged in with it."""
    middleware: bool = True
    """``False`` says that the code around the call has set up all that the site's middleware would."""
    traced: bool = True
    """``False`` says that the site is known to have no tracer."""
    site_request: SiteRequest | None = None
    """The request that the middleware has let through, while the call is inside it."""


class Context:
    """A context is one call, as its tool, transforms and policies see it. Without a tool, it only asks."""

    __slots__ = ("_work", "as_stored", "caller", "hints", "outer", "parent", "problems", "tool", "writes")

    open_handles: ClassVar[Callable[["Context"], Handles]]
    """Wired by the app's ``ready()``."""
    pages_of: ClassVar[Callable[[Iterable[BaseTool], object], list[str | None]]]
    """Return the admin pages at which middleware should see a call of these tools. Wired likewise."""
    call_or_defer: ClassVar[Callable[["Context", Mapping[str, Any] | None, Callable[[], Any]], Any]]
    """Call the function of a tool that has ``background``, or make a job of these arguments. Wired likewise."""

    def __init__(
        self,
        caller: Caller,
        tool: BaseTool | None = None,
        parent: "Context | None" = None,
        *,
        work: UnitOfWork | None = None,
    ) -> None:
        """``work`` is an open transaction, for writing without a tool."""
        self.caller = caller
        self.tool = tool
        self.parent = parent
        self.outer: Context | None = None
        """The call that was running when this one began, by ``ctx.call`` or by ``Tool.run``."""
        self.problems: list[Problem] = []
        self.hints: list[str] = []
        self.as_stored: Callable[[], AbstractContextManager[None]] | None = None
        """Where inputs carry unsaved changes, takes those off them for a while."""
        self._work: UnitOfWork | None = parent.work if parent else work
        self.writes = work is not None or (tool is not None and tool.operation != "read")

    @property
    def user(self) -> Any:
        return self.caller.user

    @property
    def request(self) -> HttpRequest | None:
        return self.caller.request

    @property
    def site_request(self) -> SiteRequest:
        """Return the request as the site's middleware left it, with the caller's session. Every call has one."""
        caller, method = self.caller, "POST" if self.writes else "GET"
        return caller.site_request or self.work.once(
            SiteRequest, lambda: SiteRequest(caller.user, caller.session, caller.request, method)
        )

    @property
    def made_request(self) -> SiteRequest | None:
        """Return ``site_request`` if anything has used it. Most calls on most sites need none."""
        return self.caller.site_request or (self._work.made(SiteRequest) if self._work else None)

    def check_session(self) -> None:
        """Raise if the site's code has asked for a session key that the caller has not given."""
        if (request := self.made_request) is not None:
            request.check_session()

    @property
    def invoker(self) -> Invoker:
        return self.caller.invoker

    @property
    def client(self) -> Client:
        return self.caller.client

    @property
    def handles(self) -> Handles:
        return Context.open_handles(self)

    @property
    def work(self) -> UnitOfWork:
        """Return the transactions and state that this call shares with the calls around and inside it."""
        if self._work is None:
            self._work = UnitOfWork()
        return self._work

    @property
    def deferral(self) -> Deferral:
        return self.work.made(Deferral) or Deferral()

    def become_job(self) -> None:
        """Undo the call so far and make it again as a job. Where it is one, or cannot be one, it just goes on."""
        self.deferral.take()

    def start_again(self) -> None:
        """Forget a run that has been rolled back."""
        self.problems, self.hints, self.as_stored, self._work = [], [], None, None

    def refuse(self, path: Path, message: str) -> None:
        """Report a bad argument from a transform. The call fails after validation, with every problem at once."""
        self.problems.append(Problem(path, message))

    def find(self, name: str) -> BaseTool:
        """Return the tool of this name in the caller's catalogue."""
        if name not in self.caller.tools:
            asking = Context(self.caller)
            names = [tool.name for tool in self.caller.tools.values() if tool.visible_to_llm and tool.permits(asking)]
            raise InputError(f"There is no tool {quoted(name)}. {nearest(name, names, 'tools')}")
        found: BaseTool = self.caller.tools[name]
        return found

    def call(
        self, name: str, arguments: Mapping[str, Any] | None = None, *, invoker: Invoker | None = None
    ) -> Result[dict[str, Any]]:
        """Run another tool as part of this call, with all of its checks. A failure is undone, then raised.

        The outputs are Python values and model instances whoever the caller is, unless ``invoker`` says otherwise.
        """
        invoker = invoker or Invoker(self.invoker.id, {*self.invoker.capabilities} - {ENTITIES_AS_HANDLES})
        caller = replace(self.caller, invoker=invoker, read_only=self.caller.read_only or not self.writes)
        outcome = self.find(name).execute(caller, arguments, self)
        if isinstance(outcome, Failure):
            raise outcome.error
        return outcome

    async def acall(self, name: str, arguments: Mapping[str, Any] | None = None) -> Result[dict[str, Any]]:
        return await sync_to_async(self.call)(name, arguments)
