"""What a call returns: a ``Result`` or a ``Failure``."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Generic, Literal, TypeAlias, TypeVar

from django.utils.functional import Promise

from handrail.tools.content import Block
from handrail.tools.errors import CallError, Category, InputError, Problem
from handrail.tools.work import HOOKS_RAN

T_co = TypeVar("T_co", covariant=True)


@dataclass(frozen=True)
class Result(Generic[T_co]):
    """Outputs, with text for the model (``message``), data for the interface alone (``meta``) and media.

    A tool may return one. The pipeline always does, with the outputs as a dictionary and with ``hints`` on its handles.
    """

    outputs: T_co
    message: str | Promise = ""
    meta: Mapping[str, Any] | None = None
    content: Sequence[Block] = ()
    _: KW_ONLY
    hints: Sequence[str] = ()

    @property
    def ok(self) -> Literal[True]:
        return True


@dataclass(frozen=True, slots=True)
class Failure:
    """A call that changed nothing. ``raise failure.error`` passes it on from inside another tool."""

    error: CallError
    input_schema: Mapping[str, Any] | None = None
    hooks_ran: bool = False
    """Whether the site's hooks had run before the call failed. Their effects outside the database remain."""

    @property
    def ok(self) -> Literal[False]:
        return False

    @property
    def category(self) -> Category:
        return self.error.category

    @property
    def message(self) -> str:
        return f"{self.error.message}\n{HOOKS_RAN}" if self.hooks_ran else self.error.message

    @property
    def meta(self) -> Mapping[str, Any] | None:
        return self.error.meta

    @property
    def errors(self) -> tuple[Problem, ...]:
        return self.error.problems if isinstance(self.error, InputError) else ()

    def details(self) -> dict[str, Any]:
        """The failure as JSON: its category and, where other arguments would help, the problems and the schema."""
        details = {"category": self.category} | ({"hooks_ran": True} if self.hooks_ran else dict[str, Any]())
        if self.category != "input":
            return details
        errors = [{"path": problem.location, "message": problem.message, **problem.data} for problem in self.errors]
        return details | {"errors": errors, "input_schema": self.input_schema}


Outcome: TypeAlias = Result[dict[str, Any]] | Failure
