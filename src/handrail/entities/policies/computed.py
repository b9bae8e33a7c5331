"""Values that an admin computes for a row: the methods in ``list_display`` and in ``readonly_fields``."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from html.parser import HTMLParser
from typing import Any

from django.contrib.admin import ModelAdmin
from django.contrib.admin.utils import label_for_field, lookup_field
from django.core.exceptions import ObjectDoesNotExist
from django.db.models import Manager, Model
from django.utils.functional import Promise
from pydantic_core import to_jsonable_python

from handrail.entities.fields.rows import copy_of
from handrail.entities.fields.secrets import masked

_ON_ITS_OWN_LINE = {"br", "p", "div", "li", "tr", "dt", "dd", "pre", "h1", "h2", "h3", "h4", "h5", "h6"}


def name_of(entry: Any) -> str:
    """Return the name of an entry of ``list_display`` or ``fields``, which may be a function."""
    return entry if isinstance(entry, str) else getattr(entry, "__name__", "")


@dataclass(frozen=True, slots=True)
class Computed:
    """A method of the admin or the model, a property, a function, or a path to a related row's field."""

    admin: "ModelAdmin[Any]"
    entry: Any
    reveal: frozenset[str]
    edits_of: Callable[[Model], Mapping[str, Any] | None] | None = None
    """Returns what the list's view sets on a row before it is drawn, or ``None`` if it is not drawn."""

    @property
    def label(self) -> str:
        try:
            return plain_text(label_for_field(self.entry, self.admin.model, self.admin))
        except AttributeError:
            return name_of(self.entry)

    def value(self, row: Model) -> Any:
        """Return what the page shows, as JSON."""
        if self.edits_of is not None:
            if (edits := self.edits_of(row)) is None:
                return None
            vars(row := copy_of(row)).update(edits)
        try:
            value = lookup_field(self.entry, row, self.admin)[2]
        except (AttributeError, ValueError, ObjectDoesNotExist):
            # The change page shows these as an empty value.
            return None
        if isinstance(value, Manager):
            return [plain_text(member) for member in value.all()]
        if isinstance(value, str | Promise | Model) or hasattr(value, "__html__"):
            return plain_text(value)
        return masked(to_jsonable_python(value, fallback=str), self.reveal)


def plain_text(value: Any) -> str:
    """Return the text that a browser shows. A value that is not marked as safe is escaped, so it is text already."""
    if not hasattr(text := value if hasattr(value, "__html__") else str(value), "__html__"):
        return text
    parser = _TextOfHtml()
    parser.feed(str(text.__html__()))
    parser.close()
    lines = (re.sub(r"\s+", " ", line).strip() for line in "".join(parser.parts).split("\n"))
    return "\n".join(filter(None, lines))


class _TextOfHtml(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.parts: list[str] = []
        self._is_code = False

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.handle_endtag(tag)
        self._is_code = tag in ("script", "style")
        if tag == "img":
            self.parts.append(dict(attrs).get("alt") or "")

    def handle_endtag(self, tag: str) -> None:
        self._is_code = False
        self.parts.append("\n" if tag in _ON_ITS_OWN_LINE else " " if tag in ("td", "th") else "")

    def handle_data(self, data: str) -> None:
        if not self._is_code:
            self.parts.append(data)
