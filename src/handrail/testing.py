"""A site's own tests use this client to call a server as one user, in the test's own transaction."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias, get_args

from django.conf import settings
from django.db.models import Model
from django.http import HttpRequest
from django.http.request import validate_host
from django.test import RequestFactory
from pydantic_core import from_json

from handrail.entities.fields.rows import reference_to
from handrail.exceptions import Category
from handrail.mcp import Grant, ProtocolError, Server, respond
from handrail.tools.client import Ability
from handrail.tools.json_text import encoded, lazy_text
from handrail.tools.sessions import keys_of_login

__all__ = ["Client", "ProtocolError", "Question", "Reply"]

Json: TypeAlias = dict[str, Any]


@dataclass(frozen=True, slots=True)
class Question:
    """A tool asked this. ``message`` is its text or its prompt, and ``params`` the whole MCP request."""

    kind: Ability
    message: str
    params: Json


Answers = Iterable[Any] | Callable[[Question], Any] | None


@dataclass(frozen=True, slots=True)
class Reply:
    """A reply holds a tool's result as a client receives it, and all that the tool sent on the way."""

    result: Json
    questions: list[Question]
    progress: list[Json]
    logs: list[Json]

    @property
    def ok(self) -> bool:
        return not self.result["isError"]

    @property
    def outputs(self) -> Json:
        """Return the outputs. If the call failed, fail the test with its message."""
        if not self.ok:
            raise AssertionError(f"The call failed ({self.category}): {self.result['content'][0]['text']}")
        outputs: Json = self.result["structuredContent"]
        return outputs

    @property
    def category(self) -> Category | None:
        return self._details().get("category")

    @property
    def errors(self) -> list[Json]:
        """Return the problems of an ``input`` failure, each with its ``path`` and ``message``."""
        return list(self._details().get("errors", ()))

    @property
    def text(self) -> str:
        """Return the message and the hints."""
        return "\n".join(block["text"] for block in self.result["content"][:-1] if block["type"] == "text")

    @property
    def meta(self) -> Json | None:
        return self.result.get("_meta")

    def _details(self) -> Json:
        return {} if self.ok else from_json(self.result["content"][-1]["text"])


class Client:
    """A client calls ``server`` as ``user``, without authentication. The options are a token's limits."""

    def __init__(
        self,
        server: Server,
        user: Any,
        *,
        read_only: bool = False,
        tools: Iterable[str] | None = None,
        request: HttpRequest | None = None,
        session: Mapping[str, Any] | None = None,
    ) -> None:
        self.server = server
        self.user = user
        self._read_only = read_only
        self._tools = tools if tools is None or isinstance(tools, str) else frozenset(tools)
        self._request = request
        self._session = keys_of_login(request, user) if session is None else session

    def tools(self) -> dict[str, Json]:
        """Return the entries of ``tools/list``, by name."""
        return {tool["name"]: tool for tool in self.request("tools/list")["tools"]}

    def call(self, name: str, arguments: Mapping[str, Any] | None = None, *, answers: Answers = None) -> Reply:
        """Call a tool. A saved model instance in the arguments is sent as its reference.

        ``answers`` lists the replies to the tool's questions in order, or is a function of each ``Question``.
        Without it, this is a client that takes no questions.
        """
        script = _Script(answers)
        params = {"name": name, "arguments": arguments or {}, "_meta": {"progressToken": 1}}
        return Reply(self._send("tools/call", params, script), script.questions, script.progress, script.logs)

    def request(self, method: str, params: Mapping[str, Any] | None = None, *, answers: Answers = None) -> Json:
        """Return the result of any MCP request, such as ``resources/read``. A refusal raises ``ProtocolError``."""
        return self._send(method, params or {}, _Script(answers))

    def _send(self, method: str, params: Mapping[str, Any], script: "_Script") -> Json:
        result = respond(
            self.server,
            Grant(self.user, name="test", read_only=self._read_only, tools=self._tools, session=self._session),
            method,
            _through_json(params),
            request=self._request or RequestFactory(SERVER_NAME=_allowed_host()).post(f"/{self.server.path}"),
            client_name="handrail.testing",
            abilities=script.abilities,
            ask=script.ask,
            notify=script.notify,
        )
        # A failure says more than the answers that it left unused.
        if script.waiting and not result.get("isError"):
            raise AssertionError(f"The tool never asked for these answers: {script.waiting!r}")
        return result


def _allowed_host() -> str:
    """Return a host that the site accepts. Django allows its test host only under the test runner, not in a shell."""
    hosts = settings.ALLOWED_HOSTS or ["localhost"]
    return "testserver" if validate_host("testserver", hosts) else hosts[0].lstrip(".")


class _Script:
    """A script answers a tool's questions and records its reports."""

    def __init__(self, answers: Answers) -> None:
        if isinstance(answers, str | bool | Mapping):
            raise TypeError(f"answers is a list with one item for each question. Write answers=[{answers!r}].")
        self.abilities = frozenset(() if answers is None else get_args(Ability))
        self.waiting = [] if answers is None or callable(answers) else list(answers)
        self._answer = answers if callable(answers) else self._next
        self.questions: list[Question] = []
        self.progress: list[Json] = []
        self.logs: list[Json] = []

    def notify(self, method: str, params: Json) -> None:
        reports = self.progress if method == "notifications/progress" else self.logs
        reports.append({key: value for key, value in params.items() if key != "progressToken"})

    def ask(self, method: str, params: Json) -> Json:
        if method == "roots/list":
            question = Question("roots", "", params)
        elif method == "sampling/createMessage":
            question = Question("sample", params["messages"][-1]["content"].get("text", ""), params)
        else:
            question = Question("url" if "url" in params else "form", params["message"], params)
        self.questions.append(question)
        return _through_json(_result(question, self._answer(question)))

    def _next(self, question: Question) -> Any:
        if not self.waiting:
            raise AssertionError(f"The tool asked a question that has no answer: {question.message or question.kind!r}")
        return self.waiting.pop(0)


def _result(question: Question, answer: Any) -> Json:
    match question.kind, answer:
        case "sample", str():
            return {"role": "assistant", "model": "test", "content": {"type": "text", "text": answer}}
        case "roots", list() | tuple():
            return {"roots": [{"uri": uri} for uri in answer]}
        case "form", Mapping():
            return {"action": "accept", "content": dict(answer)}
        case "form" | "url", True | False | None:
            return {"action": {True: "accept", False: "decline", None: "cancel"}[answer]}
    raise AssertionError(
        f"{answer!r} does not answer the {question.kind} question {question.message!r}. A form takes a dictionary, "
        "a form or a url True, False or None, a sample text, and roots a list."
    )


def _through_json(value: Mapping[str, Any]) -> Json:
    sent: Json = from_json(encoded(value, _sent_as))
    return sent


def _sent_as(value: object) -> str:
    if not isinstance(value, Model):
        return lazy_text(value)
    if value._state.adding:
        raise ValueError(f"This {value._meta.label} is not saved, so it has no reference. Save it first.")
    return str(reference_to(value))
