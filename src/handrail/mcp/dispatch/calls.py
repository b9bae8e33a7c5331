"""This module serves the requests that run a site's function."""

from collections.abc import Mapping
from typing import TypeVar
from weakref import WeakKeyDictionary

from handrail.jobs.starting import NeedsJob, unfinished_job
from handrail.mcp.app import app_uri
from handrail.mcp.dispatch import tasks
from handrail.mcp.dispatch.client import CAPABILITIES, RemoteClient, has_answers, progress_token
from handrail.mcp.dispatch.exchange import Exchange
from handrail.mcp.protocol.formats import encode_outputs, for_revision, tool_result
from handrail.mcp.protocol.jsonrpc import (
    INTERNAL_ERROR,
    INVALID_PARAMS,
    MISSING_CAPABILITY,
    ProtocolError,
    present,
)
from handrail.mcp.readers import NotFound, Reader, Resource
from handrail.tools import CallError, Context, Failure, Outcome, Result, Tool, execute
from handrail.tools.client import Question, Unanswered, Unsupported, questions_in
from handrail.tools.middleware import has_middleware
from handrail.tools.pipeline import stopped
from handrail.tools.wording import nearest, quoted

R = TypeVar("R", bound=Reader)

# Whether a tool has reported progress or logged in this process. It has no entry until it reports or succeeds.
_reports: WeakKeyDictionary[Tool, bool] = WeakKeyDictionary()


class Call:
    """A call is one such request. A transport can look at its ``tool`` before it runs."""

    def __init__(self, exchange: Exchange) -> None:
        self.exchange = exchange
        self.questions: Mapping[str, Question] = {}
        self.client = RemoteClient(exchange)
        self._look_up()
        if exchange.peer.revision.stateless and has_answers(exchange.params):
            self.client.resume()

    def _look_up(self) -> None:
        exchange = self.exchange
        exchange.tools = exchange.server.catalogue()
        exchange.arguments = exchange.params.get("arguments")
        self.tool = self.find()
        exchange.tools = exchange.tools.only(exchange.grant.tools)

    def find(self) -> Tool:
        """Return the tool to run, or raise ``ProtocolError``."""
        raise NotImplementedError

    def encode(self, outcome: Outcome) -> bytes:
        raise NotImplementedError

    def execute(self) -> Outcome:
        return execute(self.tool, self.exchange.caller(self.client), self.exchange.arguments)

    def _asks_for_reports(self) -> bool:
        """Say whether the client asks for progress or log messages, of a tool that has a ``Context`` to send them."""
        exchange = self.exchange
        if not (self.tool.inputs.context_names and exchange.channel.can_stream):
            return False
        return bool(exchange.peer.log_level) or progress_token(exchange.params) is not None

    def expects_reports(self) -> bool:
        """Say whether to stream the response. That is decided before the tool runs, and costs a thread."""
        if not self.exchange.peer.revision.stateless and _reports.get(self.tool):
            return self.exchange.channel.can_stream
        return self._asks_for_reports() and _reports.get(self.tool, not self.tool.is_handrails)

    def _check_capabilities(self, failure: Failure) -> None:
        """Raise the protocol's error if a stateless client lacks a capability that the tool needs.

        That error must have the status 400, and a stream has sent 200 already. So every call that might have streamed
        ends as a failed result instead, whether or not this worker chose to stream it.
        """
        if isinstance(failure.error, Unsupported | NeedsJob) and not self._asks_for_reports():
            if isinstance(failure.error, NeedsJob):
                raise tasks.missing_extension(failure.message)
            needed = {"requiredCapabilities": CAPABILITIES[failure.error.ability]}
            raise ProtocolError(MISSING_CAPABILITY, failure.message, needed, status=400)

    def attempt(self) -> bytes | None:
        """Run once. ``None`` means that an older client must first be asked ``questions``, which ``finish`` does."""
        stateless = self.exchange.peer.revision.stateless
        outcome = None
        try:
            outcome = self.run()
        except* Unanswered as group:
            self.questions = dict(questions_in(group))
        if self.client.has_reported:
            _reports[self.tool] = True
        elif isinstance(outcome, Result) and self.tool.inputs.context_names:
            _reports.setdefault(self.tool, False)
        if outcome is None:
            return self.exchange.encode(b"", self.client.suspend(self.questions)) if stateless else None
        if stateless and isinstance(outcome, Failure):
            self._check_capabilities(outcome)
        return self.encode(outcome)

    def finish(self) -> bytes:
        """Run to the end, waiting on the channel for any answers."""
        while True:
            if self.questions:
                self.client.wait(self.questions)
            if (result := self.attempt()) is not None:
                return result

    def run(self) -> Outcome:
        """Execute the tool inside the site's middleware."""
        # During a wait the credential may have been revoked, or the tool withdrawn or given locks.
        has_waited = bool(self.questions) or self.exchange.channel.own_thread
        if not (has_waited or has_middleware()):
            return self.execute()

        def step() -> Outcome:
            if has_waited:
                self._look_up()
            return self.execute()

        try:
            return self.exchange.inside_middleware(step, self.tool, again=has_waited)
        except CallError as refusal:
            return stopped(self.tool, self.exchange.caller(self.client), refusal)


class ToolCall(Call):
    """This call runs a tool."""

    def find(self) -> Tool:
        exchange, name = self.exchange, self.exchange.params["name"]
        try:
            return exchange.tools[name]
        except KeyError:
            names = exchange.inside_middleware(self._names)
            message = f"There is no tool {quoted(name)}. {nearest(name, names, 'tools')}"
            raise ProtocolError(INVALID_PARAMS, message) from None

    def _names(self) -> list[str]:
        ctx = Context(self.exchange.caller())
        tools = self.exchange.tools.only(self.exchange.grant.tools).values()
        return [tool.name for tool in tools if tool.visible_to_llm and tool.permits(ctx)]

    def execute(self) -> Outcome:
        exchange = self.exchange
        caller = exchange.caller(self.client)
        caller.limited_to = exchange.grant.tools
        return execute(self.tool, caller, exchange.arguments)

    def encode(self, outcome: Outcome) -> bytes:
        exchange, revision = self.exchange, self.exchange.peer.revision
        job = self.client.takes_tasks and unfinished_job(self.tool, outcome)
        if job and (task := tasks.created(exchange, job)):
            return task
        if isinstance(outcome, Failure):
            exchange.failure = "tool_error"
        elif not (outcome.message or outcome.hints or outcome.content or outcome.meta):
            meta = exchange.server.encoded_meta if revision.stateless else b""
            return encode_outputs(outcome.outputs, revision.complete + meta)
        return exchange.encode(revision.complete, tool_result(outcome, revision))


class ResourceRead(Call):
    """This call reads a resource."""

    def find(self) -> Tool:
        exchange, uri = self.exchange, self.exchange.params["uri"]
        exact = exchange.server.resources.get(uri)
        candidates = [exact] if exact and not exact.variables else exchange.server.templates
        for resource in candidates:
            arguments = resource.match(uri)
            if arguments is not None and _is_granted(exchange, resource):
                self.resource, exchange.arguments = resource, arguments
                return resource.tool
        raise self._missing()

    def encode(self, outcome: Outcome) -> bytes:
        if isinstance(outcome, Failure):
            raise self._missing() if isinstance(outcome.error, NotFound) else _error(outcome)
        contents = [one | {"uri": self.exchange.params["uri"]} for one in outcome.outputs["result"]]
        return self.exchange.encode(self.exchange.peer.revision.cacheable, {"contents": contents})

    def _missing(self) -> ProtocolError:
        uri = self.exchange.params["uri"]
        message = f"There is no resource at {quoted(uri)}."
        return ProtocolError(self.exchange.peer.revision.missing_resource, message, {"uri": uri})


class PromptGet(Call):
    """This call renders a prompt."""

    def find(self) -> Tool:
        self.prompt = find_reader(self.exchange, self.exchange.server.prompts, self.exchange.params["name"], "prompt")
        return self.prompt.tool

    def encode(self, outcome: Outcome) -> bytes:
        if isinstance(outcome, Failure):
            raise _error(outcome)
        revision = self.exchange.peer.revision
        messages = [one | {"content": for_revision(one["content"], revision)} for one in outcome.outputs["result"]]
        return self.exchange.encode(revision.complete, present(description=self.prompt.description, messages=messages))


def _is_granted(exchange: Exchange, reader: Reader) -> bool:
    """Say whether the grant covers this. A grant of certain tools covers only those tools' Apps."""
    if exchange.grant.tools is None:
        return True
    return isinstance(reader, Resource) and reader.uri in map(app_uri, exchange.granted_tools().values())


def visible(exchange: Exchange, readers: Mapping[str, R]) -> dict[str, R]:
    def permitted() -> dict[str, R]:
        ctx = Context(exchange.caller())
        return {key: one for key, one in readers.items() if _is_granted(exchange, one) and one.tool.permits(ctx)}

    return exchange.inside_middleware(permitted)


def find_reader(exchange: Exchange, readers: Mapping[str, R], name: str, noun: str) -> R:
    if name not in readers or not _is_granted(exchange, readers[name]):
        guess = nearest(name, visible(exchange, readers), f"{noun}s")
        raise ProtocolError(INVALID_PARAMS, f"There is no {noun} {quoted(name)}. {guess}")
    return readers[name]


def _error(failure: Failure) -> ProtocolError:
    code = INTERNAL_ERROR if failure.category == "runtime" else INVALID_PARAMS
    return ProtocolError(code, failure.message, failure.details())
