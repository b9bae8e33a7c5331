"""A running tool reaches its caller through ``ctx.client``."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, Literal, TypeAlias, TypeVar, get_args, overload

from django.utils.functional import Promise
from pydantic_core import ValidationError

from handrail.exceptions import ToolError
from handrail.tools.results import Block

T = TypeVar("T")
Ability: TypeAlias = Literal["sample", "form", "url", "roots"]
Level: TypeAlias = Literal["debug", "info", "notice", "warning", "error", "critical", "alert", "emergency"]
LEVELS: tuple[Level, ...] = get_args(Level)

FORM_TRIES = 3
_NEEDS: dict[Ability, str] = {
    "sample": "a language model from its caller (sampling)",
    "form": "to ask the user a question (elicitation)",
    "url": "to send the user to a web page (URL elicitation)",
    "roots": "its caller's folders (roots)",
}


@dataclass(frozen=True, slots=True)
class Message:
    """A message is one turn of a conversation with a model."""

    content: str | Block
    role: Literal["user", "assistant"] = "user"


@dataclass(frozen=True)
class Answer(Generic[T]):
    """This is the user's reply. It is true, and has ``data``, only if they accepted."""

    action: Literal["accept", "decline", "cancel"]
    data: T | None = None

    def __bool__(self) -> bool:
        return self.action == "accept"


@dataclass(frozen=True, slots=True)
class Question:
    """A tool asks this. ``details`` holds the arguments of the method that asked, with a form as ``schema``."""

    ability: Ability
    details: Mapping[str, Any]
    key: str | None = None


class Unanswered(BaseException):
    """This ends a run that needs answers. It is no ``Exception``, so a tool's own handlers let it pass."""

    def __init__(self, questions: Mapping[str, Question]) -> None:
        super().__init__()
        self.questions = questions


def questions_in(raised: Any) -> Iterator[tuple[str, Question]]:
    """Yield the questions of ``Unanswered``, or of a group of them from an async tool's task group."""
    if isinstance(raised, Unanswered):
        yield from raised.questions.items()
    else:
        for inner in raised.exceptions:
            yield from questions_in(inner)


class Unsupported(ToolError):
    """The caller cannot take this kind of question."""

    def __init__(self, ability: Ability) -> None:
        super().__init__(f"This tool needs {_NEEDS[ability]}, which this caller does not offer.")
        self.ability = ability


class Client:
    """A client takes a tool's questions and reports. A question undoes the call, which reruns with the answer.

    This class takes no question. A caller that can do more overrides ``supports``, ``ask`` and the reports.
    """

    has_time = False
    """Whether the call may take as long as it needs, as in a job or on the command line."""
    takes_tasks = False
    """Whether the caller can follow a job, and answer its questions, without ``job_status``."""

    def supports(self, ability: Ability) -> bool:
        return False

    def answered(self) -> Sequence[tuple[Question, Any]]:
        """Return this run's questions with their answers, which a call takes along if it becomes a job."""
        return ()

    def ask(self, question: Question) -> Any:
        """Return text for ``sample``, an ``Answer`` for ``form`` or ``url``, or URIs; or raise ``Unanswered``."""
        raise Unsupported(question.ability)

    def progress(self, done: float, total: float | None = None, message: str | Promise = "") -> None:
        """Say how far the work has come. Dropped if nobody is listening."""

    def log(self, message: Any, level: Level = "info") -> None:
        """Send text or a JSON value to the caller's log. Dropped if nobody is listening."""

    def check_cancelled(self) -> None:
        """End the call and undo it, if the caller is known to have cancelled it."""

    def sample(
        self,
        prompt: str | Sequence[Message],
        *,
        system: str | None = None,
        max_tokens: int = 1000,
        temperature: float | None = None,
        key: str | None = None,
    ) -> str:
        """Ask the caller's language model, and return its text."""
        messages = [Message(str(prompt))] if isinstance(prompt, str | Promise) else list(prompt)
        details = {"messages": messages, "system": system, "max_tokens": max_tokens, "temperature": temperature}
        text: str = self.ask(Question("sample", details, key))
        return text

    @overload
    def elicit(self, message: str | Promise, form: type[T], *, key: str | None = None) -> Answer[T]: ...
    @overload
    def elicit(self, message: str | Promise, *, url: str | None = None, key: str | None = None) -> Answer[None]: ...
    def elicit(
        self, message: str | Promise, form: type[Any] | None = None, *, url: str | None = None, key: str | None = None
    ) -> Answer[Any]:
        """Ask the user to fill in ``form`` (a flat record), to visit ``url`` or, with neither, to confirm."""
        if form is not None and url is not None:
            raise TypeError("elicit takes a form or a url, not both.")
        if form is not None:
            return self._fill(str(message), form, key)
        if url is not None:
            question = Question("url", {"message": str(message), "url": str(url)}, key)
        else:
            question = Question("form", {"message": str(message), "schema": {"type": "object", "properties": {}}}, key)
        return Answer(self.ask(question).action)

    def roots(self, *, key: str | None = None) -> list[str]:
        """Return the URIs of the folders that the caller works in."""
        uris: list[str] = self.ask(Question("roots", {}, key))
        return uris

    def together(self, *asks: Callable[[], Any]) -> list[Any]:
        """Call functions that each ask something, and put all of their questions to the caller in one round."""
        answers, waiting = [], dict[str, Question]()
        for ask in asks:
            try:
                answers.append(ask())
            except Unanswered as unanswered:
                waiting |= unanswered.questions
        if waiting:
            raise Unanswered(waiting)
        return answers

    def _fill(self, message: str, record: type[Any], key: str | None) -> Answer[Any]:
        from handrail.tools.schema.forms import form_of  # It imports pydantic.

        form, problems = form_of(record), ""
        for _ in range(FORM_TRIES):
            answer = self.ask(
                Question("form", {"message": f"{message}\n\n{problems}".strip(), "schema": form.schema}, key)
            )
            if not answer:
                return Answer(answer.action)
            try:
                return Answer("accept", form.read(answer.data or {}))
            except ValidationError as error:
                problems = "\n".join(
                    f"{'.'.join(map(str, details['loc']))}: {details['msg']}".removeprefix(": ")
                    for details in error.errors()
                )
        raise ToolError(f"The user's answer did not fit the form, {FORM_TRIES} times. {problems}")
