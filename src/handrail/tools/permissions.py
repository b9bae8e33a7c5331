"""A permission says who may use a tool."""

import enum
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Final, TypeAlias

from handrail.exceptions import DefinitionError
from handrail.tools.context import Context
from handrail.tools.schema.signatures import synchronous


class _AnyUser(enum.Enum):
    """This is the type of ``ANY_USER``."""

    ANY_USER = enum.auto()


ANY_USER: Final = _AnyUser.ANY_USER
"""Every active user may call the tool."""

PermissionLike: TypeAlias = "str | Iterable[str] | Callable[[Any], object] | _AnyUser | Permission"


@dataclass(frozen=True, slots=True)
class Permission:
    """This admits an active user who has all the Django permissions ``names`` and passes ``test``."""

    names: tuple[str, ...] = ()
    test: Callable[[Context], object] | None = None

    @classmethod
    def of(cls, declared: "PermissionLike | None", owner: str) -> "Permission":
        """Read a ``permission=`` argument. ``owner`` names what it guards, for the error."""
        if isinstance(declared, Permission):
            return declared
        if declared is ANY_USER:
            return cls()
        if callable(declared):
            check = synchronous(declared)
            return cls(test=lambda ctx: check(ctx.user))
        names = tuple(declared) if isinstance(declared, Iterable) and not isinstance(declared, str) else (declared,)
        valid = tuple(name for name in names if isinstance(name, str) and re.fullmatch(r"\w+\.\S+", name))
        if not valid or valid != names:
            raise DefinitionError(
                f"{owner} has permission={declared!r}. Give it a Django permission such as 'blog.change_article', "
                "a list of them, a callable of the user, or handrail.ANY_USER."
            )
        return cls(valid)

    def refusal(self, ctx: Context) -> str | None:
        """Return why this caller is refused, or ``None``."""
        user = ctx.caller.user
        if not user.is_active and not (ctx.caller.allow_anonymous and user.is_anonymous):
            return "This needs an active, signed-in user."
        for name in self.names:
            if not user.has_perm(name):
                return f"You do not have the permission {name}."
        if self.test is not None and not self.test(ctx):
            return "You do not have permission to do this."
        return None

    def allows(self, ctx: Context) -> bool:
        return self.refusal(ctx) is None
