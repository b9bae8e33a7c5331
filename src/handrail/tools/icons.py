"""This module defines ``Icon``."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Literal, TypeAlias

from handrail.exceptions import DefinitionError


@dataclass(frozen=True, slots=True)
class Icon:
    """An icon is a picture that a client may show beside a name. ``theme`` is the background that it is made for."""

    src: str
    _: KW_ONLY
    mime_type: str | None = None
    sizes: Sequence[str] = ()
    theme: Literal["light", "dark"] | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.src, str) or not re.fullmatch(r"(https?://|data:image/)\S+", self.src):
            raise DefinitionError(f"An icon needs a whole https:// address or a data:image/ URI, not {self.src!r}.")
        object.__setattr__(self, "sizes", (self.sizes,) if isinstance(self.sizes, str) else tuple(self.sizes))
        if not all(isinstance(size, str) and re.fullmatch(r"any|\d+x\d+", size) for size in self.sizes):
            raise DefinitionError(f'An icon\'s sizes are written as "48x48" or "any", not {self.sizes!r}.')
        if self.theme not in (None, "light", "dark"):
            raise DefinitionError(f'An icon\'s theme is "light" or "dark", not {self.theme!r}.')


Icons: TypeAlias = Icon | str | Iterable[Icon | str]


def as_icons(given: Icons) -> tuple[Icon, ...]:
    """Read an ``icons=`` argument: one icon or several, each an ``Icon`` or its address."""
    several = [given] if isinstance(given, Icon | str) else given
    return tuple(one if isinstance(one, Icon) else Icon(one) for one in several)
