"""The requests that run a site's function: calling a tool, reading a resource and getting a prompt."""

from collections.abc import Iterator, Mapping
from typing import Any, TypeVar

from pydantic_core import to_json

from handrail.mcp.content import for_revision, tool_result
from handrail.mcp.exchange import Exchange
from handrail.mcp.gateway import CAPABILITIES, Gateway
from handrail.mcp.jsonrpc import INTERNAL_ERROR, INVALID_PARAMS, MISSING_CAPABILITY, Json, ProtocolError, present
from handrail.mcp.readers import Reader
from handrail.mcp.resources import NotFound, Resource
from handrail.tools import Context, Failure, Outcome, Tool, execute
from handrail.tools.client import Question, Unanswered, Unsupported
from handrail.tools.wording import nearest, quoted

R = TypeVar("R", bound=Reader)


class Call:
    """One such request. It is made first, so that a transport can look at ``tool`` before it runs."""

    __slots__ = ("exchange", "gateway", "questions", "tool")

    def __init__(self, exchange: Exchange) -> None:
        self.exchange = exchange
        self.questions: Mapping[str, Question] = {}
        self.gateway = Gateway(exchange)
        self._look_up()
        params = exchange.params
        if exchange.peer.revision.stateless and ("requestState" in params or "inputResponses" in params):
            self.gateway.resume()

    def _look_up(self) -> None:
        exchange = self.exchange
        exchange.tools = exchange.server.catalogue()
        exchange.arguments = exchange.params.get("arguments")
        self.tool = self.find()
        if exchange.grant.tools is not None:
            exchange.tools = exchange.tools.only(exchange.grant.tools)

    def find(self) -> Tool:
        raise NotImplementedError

    def encode(self, outcome: Outcome) -> bytes:
        raise NotImplementedError

    def execute(self) -> Outcome:
        exchange = self.exchange
        return execute(self.tool, exchange.caller(self.gateway), exchange.arguments)

    def attempt(self) -> bytes | None:
        """Run once. ``None`` means that an older client must first be asked ``questions``, which ``finish`` does."""
        stateless = self.exchange.peer.revision.stateless
        outcome = None
        try:
            outcome = self.execute()
        except* Unanswered as group:
            self.questions = dict(_questions(group))
        if outcome is None:
            return to_json(self.gateway.suspend(self.questions)) if stateless else None
        if stateless and isinstance(outcome, Failure) and isinstance(outcome.error, Unsupported):
            needed = {"requiredCapabilities": CAPABILITIES[outcome.error.ability]}
            raise ProtocolError(MISSING_CAPABILITY, outcome.message, needed, status=400)
        return self.encode(outcome)

    def finish(self) -> bytes:
        """Run to the end, waiting on the line for any answers."""
        while True:
            if self.questions:
                self.gateway.wait(self.questions)
            if (result := self.exchange.line.enclose(self._go_on)) is not None:
                return result

    def _go_on(self) -> bytes | None:
        # During a wait the credential may have been revoked, or the tool withdrawn or given locks.
        if self.questions or self.exchange.line.apart:
            self.exchange.grant = self.exchange.identify()
            self._look_up()
        return self.attempt()


class ToolCall(Call):
    __slots__ = ()

    def find(self) -> Tool:
        exchange, name = self.exchange, self.exchange.params["name"]
        try:
            return exchange.tools[name]
        except KeyError:
            ctx = Context(exchange.caller())
            tools = exchange.tools.only(exchange.grant.tools).values()
            names = [tool.name for tool in tools if tool.for_models and tool.permits(ctx)]
            message = f"There is no tool {quoted(name)}. {nearest(name, names, 'tools')}"
            raise ProtocolError(INVALID_PARAMS, message) from None

    def execute(self) -> Outcome:
        exchange = self.exchange
        caller = exchange.caller(self.gateway)
        caller.limited_to = exchange.grant.tools
        return execute(self.tool, caller, exchange.arguments)

    def encode(self, outcome: Outcome) -> bytes:
        revision = self.exchange.peer.revision
        return opened(revision.complete, tool_result(outcome, revision))


class ResourceRead(Call):
    __slots__ = ("resource",)

    def find(self) -> Tool:
        exchange, uri = self.exchange, self.exchange.params["uri"]
        exact = exchange.server.resources.get(uri)
        candidates = [exact] if exact and not exact.variables else exchange.server.templates
        for resource in candidates:
            arguments = resource.match(uri) if resource.variables else {}
            if arguments is not None and reaches(exchange, resource):
                self.resource, exchange.arguments = resource, arguments
                return resource.tool
        raise self._missing()

    def encode(self, outcome: Outcome) -> bytes:
        if isinstance(outcome, Failure):
            raise self._missing() if isinstance(outcome.error, NotFound) else _error(outcome)
        contents = [one | {"uri": self.exchange.params["uri"]} for one in outcome.outputs["result"]]
        return opened(self.exchange.peer.revision.cacheable, {"contents": contents})

    def _missing(self) -> ProtocolError:
        uri = self.exchange.params["uri"]
        message = f"There is no resource at {quoted(uri)}."
        return ProtocolError(self.exchange.peer.revision.missing_resource, message, {"uri": uri})


class PromptGet(Call):
    __slots__ = ("prompt",)

    def find(self) -> Tool:
        self.prompt = named(self.exchange, self.exchange.server.prompts, self.exchange.params["name"], "prompt")
        return self.prompt.tool

    def encode(self, outcome: Outcome) -> bytes:
        if isinstance(outcome, Failure):
            raise _error(outcome)
        revision = self.exchange.peer.revision
        messages = [one | {"content": for_revision(one["content"], revision)} for one in outcome.outputs["result"]]
        return opened(revision.complete, present(description=self.prompt.description, messages=messages))


def opened(members: bytes, result: Json) -> bytes:
    """``result``, which is not empty, as JSON that begins with these encoded members."""
    return b"{%b%b" % (members, to_json(result)[1:])


def reaches(exchange: Exchange, reader: Reader) -> bool:
    """A token that is limited to certain tools gets no prompt, and no resource but those tools' own pages."""
    if exchange.grant.tools is None:
        return True
    tools = exchange.server.catalogue().only(exchange.grant.tools).values()
    interfaces = [(tool.meta or {}).get("ui") for tool in tools]
    pages = [ui.get("resourceUri") for ui in interfaces if isinstance(ui, Mapping)]
    return isinstance(reader, Resource) and reader.uri in pages


def visible(exchange: Exchange, readers: Mapping[str, R]) -> dict[str, R]:
    ctx = Context(exchange.caller())
    return {key: one for key, one in readers.items() if reaches(exchange, one) and one.tool.permits(ctx)}


def named(exchange: Exchange, readers: Mapping[str, R], name: str, noun: str) -> R:
    if name not in readers or not reaches(exchange, readers[name]):
        guess = nearest(name, visible(exchange, readers), f"{noun}s")
        raise ProtocolError(INVALID_PARAMS, f"There is no {noun} {quoted(name)}. {guess}")
    return readers[name]


def _error(failure: Failure) -> ProtocolError:
    code = INTERNAL_ERROR if failure.category == "runtime" else INVALID_PARAMS
    return ProtocolError(code, failure.message, failure.details())


def _questions(raised: Any) -> Iterator[tuple[str, Question]]:
    # An async tool's task group may raise several at once.
    if isinstance(raised, Unanswered):
        yield from raised.questions.items()
    else:
        for inner in raised.exceptions:
            yield from _questions(inner)
