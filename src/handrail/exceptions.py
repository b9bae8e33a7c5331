"""A tool raises these exceptions, one for each category of failure."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, TypeAlias

from django.core.exceptions import ImproperlyConfigured
from django.utils.functional import Promise

Category: TypeAlias = Literal["input", "access", "runtime"]
Path: TypeAlias = tuple[str | int, ...]


class DefinitionError(ImproperlyConfigured):
    """A tool, or something declared like one, is defined wrongly. The message names the fix."""


@dataclass(frozen=True, slots=True)
class Problem:
    """A problem says what is wrong with the arguments, and where. ``data`` holds facts to act on."""

    path: Path
    message: str
    data: Mapping[str, Any] = field(default_factory=dict)

    @property
    def location(self) -> str:
        return ".".join(map(str, self.path))

    def __str__(self) -> str:
        return f"{self.location}: {self.message}" if self.path else self.message


class CallError(Exception):
    """The call has failed, and the message is meant for the caller."""

    category: ClassVar[Category]

    def __init__(self, message: str | Promise, *, meta: Mapping[str, Any] | None = None) -> None:
        super().__init__(str(message))
        self.message = str(message)
        self.meta = meta


class InputError(CallError):
    """Other arguments would help. ``path`` names the input at fault, as ``"name"`` or ``("items", 2)``."""

    category = "input"

    def __init__(
        self,
        message: str | Promise = "",
        *,
        path: str | Path = (),
        problems: Iterable[Problem] = (),
        meta: Mapping[str, Any] | None = None,
    ) -> None:
        listed = tuple(problems)
        self.problems = listed or (Problem((path,) if isinstance(path, str) else path, str(message)),)
        self.heading = str(message) if listed else ""
        """The text that comes before the list of problems in the message."""
        lines = [self.heading] if self.heading else []
        super().__init__("\n".join([*lines, *map(str, self.problems)]), meta=meta)

    def under(self, *path: str | int) -> "InputError":
        """Return the same problems, seen from an argument that contains their values."""
        return InputError(
            problems=[Problem((*path, *p.path), p.message, p.data) for p in self.problems], meta=self.meta
        )


class AccessError(CallError):
    """This user may not do this, whatever the arguments."""

    category = "access"

    def __init__(self, message: str | Promise = "You do not have permission to do this.") -> None:
        super().__init__(message)


class ToolError(CallError):
    """The tool could not do its work, and other arguments would not help."""

    category = "runtime"
