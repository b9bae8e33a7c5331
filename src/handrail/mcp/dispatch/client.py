"""This module implements ``ctx.client`` for MCP."""

import hashlib
import json
import math
import time
from collections.abc import Mapping
from functools import cached_property, lru_cache
from typing import Any

import mcp_types
from django.conf import settings
from django.utils.crypto import salted_hmac
from django.utils.functional import Promise
from mcp.server.request_state import AESGCMRequestStateCodec, InvalidRequestState
from pydantic import ValidationError
from pydantic_core import from_json

from handrail.mcp.catalogue import INVOKER
from handrail.mcp.dispatch.exchange import Cancelled, Exchange, NoAnswer
from handrail.mcp.protocol.formats import Revision, chat_message
from handrail.mcp.protocol.jsonrpc import INVALID_PARAMS, Json, ProtocolError, present
from handrail.tools import Client, ToolError
from handrail.tools.client import LEVELS, Ability, Answer, Level, Question, Unanswered, Unsupported
from handrail.tools.json_text import encoded
from handrail.tools.pipeline import current

MAX_ROUNDS = 20
STATE_SECONDS = 3600
FREE_REPORTS = 100
REPORT_SECONDS = 0.05
CAPABILITIES: dict[Ability, Json] = {
    "sample": {"sampling": {}},
    "form": {"elicitation": {"form": {}}},
    "url": {"elicitation": {"url": {}}},
    "roots": {"roots": {}},
}


class RemoteClient(Client):
    """This client sends a tool's questions and reports. It lasts for all of one request's runs of the tool."""

    has_reported = False
    _rounds = 0
    _progress = -math.inf
    _reports = 0
    _quiet_until = 0.0

    def __init__(self, exchange: Exchange) -> None:
        self._exchange = exchange
        self._answers: dict[str, Json | NoAnswer] = {}
        self._used: dict[str, Json] = {}
        self._asked: list[str] = []
        self._given: dict[str, tuple[Question, Any]] = {}
        self.takes_tasks = exchange.peer.takes_tasks and exchange.method == "tools/call"

    def supports(self, ability: Ability) -> bool:
        return ability in self._exchange.peer.abilities

    def ask(self, question: Question) -> Any:
        if not self.supports(question.ability):
            raise Unsupported(question.ability)
        key = self._key(question)
        answer = self._answers.get(key)
        if isinstance(answer, NoAnswer):
            raise ToolError(str(answer))
        if answer is not None:
            self._used[key] = answer
            self._given[key] = question, parse_answer(self._exchange.peer.revision, question, answer)
            return self._given[key][1]
        if self._rounds >= MAX_ROUNDS:
            raise ToolError(
                f"This call has had its {MAX_ROUNDS} rounds of questions. A question that is worded differently on "
                "each run needs key=."
            )
        raise Unanswered({key: question})

    def answered(self) -> list[tuple[Question, Any]]:
        return [self._given[key] for key in self._asked if key in self._given]

    def _key(self, question: Question) -> str:
        """Return the key of an answer, which depends on the user, the arguments and the question."""
        key = first = question.key or _digest([self._binding, self._request(question, "")])[:24]
        repeats = 0
        while key in self._asked:
            repeats += 1
            key = f"{first}-{repeats}"
        self._asked.append(key)
        ctx = current.get()
        while ctx and ctx.parent:
            ctx = ctx.parent
        if ctx and ctx.writes and ctx.invoker is INVOKER:
            # After a deadlock the pipeline runs a write again, and its questions are then no repeats.
            ctx.work.afterwards(self._asked.clear)
        return key

    def progress(self, done: float, total: float | None = None, message: str | Promise = "") -> None:
        self.has_reported = True
        token = progress_token(self._exchange.params)
        # Progress must rise, and a tool that runs again after a question starts from the beginning.
        if token is not None and done > self._progress and (self._may_report() or done == total):
            self._progress = done
            total = None if total is None else float(total)
            report = present(progressToken=token, progress=float(done), total=total, message=str(message) or None)
            self._exchange.channel.notify("notifications/progress", from_json(encoded(report)))

    def _may_report(self) -> bool:
        """Thin out the reports of a tight loop, which would take longer to send than the work takes."""
        if self._reports >= FREE_REPORTS and time.monotonic() < self._quiet_until:
            return False
        self._reports += 1
        self._quiet_until = time.monotonic() + REPORT_SECONDS
        return True

    def log(self, message: Any, level: Level = "info") -> None:
        if level not in LEVELS:
            raise ValueError(f"The level of a log message is one of {', '.join(LEVELS)}, not {level!r}.")
        self.has_reported = True
        peer = self._exchange.peer
        if peer.log_level is not None or not peer.revision.stateless:
            params = {"level": level, "data": from_json(encoded(message))}
            self._exchange.channel.notify("notifications/message", params)

    def check_cancelled(self) -> None:
        if self._exchange.channel.is_cancelled():
            raise Cancelled

    def resume(self) -> None:
        """Take in the answers that a stateless client sends when it repeats its request."""
        params = self._exchange.params
        self._answers |= params.get("inputResponses") or {}
        if (state := params.get("requestState")) is not None:
            try:
                binding, expiry, value = json.loads(_codec().unseal(state))
            except InvalidRequestState:
                binding, expiry, value = None, 0, None
            if binding != self._binding or expiry < time.time():
                message = "This requestState has expired, has been altered, or is from another user or call."
                raise ProtocolError(INVALID_PARAMS, f"{message} Call again without it.")
            self._rounds, earlier = value
            self._answers |= earlier

    def suspend(self, questions: Mapping[str, Question]) -> Json:
        """Ask a stateless client to repeat its request with answers. Earlier answers travel with it, sealed."""
        state = json.dumps([self._binding, time.time() + STATE_SECONDS, [self._rounds + 1, self._used]])
        return {
            "resultType": "input_required",
            "inputRequests": {key: self._request(question, key) for key, question in questions.items()},
            "requestState": _codec().seal(state.encode()),
        }

    def wait(self, questions: Mapping[str, Question]) -> None:
        """Put the questions to an older client, and prepare for the next run."""
        self._rounds += 1
        self._asked.clear()
        for key, question in questions.items():
            try:
                self._answers[key] = self._exchange.channel.ask(**self._request(question, key))
            except NoAnswer as failure:
                self._answers[key] = failure
                return

    @cached_property
    def _binding(self) -> str:
        """Hash the user and the call, to which answers and sealed state are tied."""
        exchange = self._exchange
        target = exchange.params.get("name"), exchange.params.get("uri")
        return _digest([exchange.owner, exchange.method, target, exchange.arguments or {}])

    def _request(self, question: Question, key: str) -> Json:
        return request_for(self._exchange.peer.revision, question, key)


def request_for(revision: Revision, question: Question, key: str) -> Json:
    """Return a question as a request to the client."""
    details = question.details
    match question.ability:
        case "sample":
            params = present(
                messages=[chat_message(message) for message in details["messages"]],
                systemPrompt=details["system"] and str(details["system"]),
                maxTokens=details["max_tokens"],
                temperature=details["temperature"],
            )
            return {"method": "sampling/createMessage", "params": params}
        case "form":
            params = {"message": details["message"], "requestedSchema": revision.form_schema(details["schema"])}
        case "url":
            params = revision.url_params(details["message"], details["url"], key)
        case "roots":
            return {"method": "roots/list", "params": {}}
    return {"method": "elicitation/create", "params": params}


def has_answers(params: Json) -> bool:
    return "requestState" in params or "inputResponses" in params


def progress_token(params: Json) -> str | int | None:
    meta = params.get("_meta")
    token = meta.get("progressToken") if isinstance(meta, dict) else None
    return token if type(token) in (str, int) else None


def parse_answer(revision: Revision, question: Question, answer: Json) -> Any:
    """Convert the client's answer to what ``Client.ask`` returns."""
    parsed = _parse(question.ability, answer)
    if question.ability == "form" and parsed:
        return Answer("accept", revision.form_answer(question.details["schema"], parsed.data or {}))
    return parsed


def _parse(ability: Ability, answer: Json) -> Any:
    try:
        if ability == "roots":
            return [str(root.uri) for root in mcp_types.ListRootsResult.model_validate(answer).roots]
        if ability != "sample":
            reply = mcp_types.ElicitResult.model_validate(answer)
            return Answer(reply.action, reply.content)
        blocks = mcp_types.CreateMessageResultWithTools.model_validate(answer).content_as_list
    except ValidationError:
        raise ToolError("The client's answer does not have the form that MCP gives it for this question.") from None
    if not (texts := [block.text for block in blocks if block.type == "text"]):
        raise ToolError("The client's model answered without any text.")
    return "".join(texts)


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def _codec() -> AESGCMRequestStateCodec:
    return _codec_for(settings.SECRET_KEY, *settings.SECRET_KEY_FALLBACKS)


@lru_cache(maxsize=1)
def _codec_for(*secrets: str) -> AESGCMRequestStateCodec:
    # The SDK's own default key lasts for one process, so a second worker could not read it.
    keys = [salted_hmac("handrail.mcp.state", "", secret, algorithm="sha256").digest() for secret in secrets]
    return AESGCMRequestStateCodec(list(dict.fromkeys(keys)))
