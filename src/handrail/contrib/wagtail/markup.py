"""Reading and editing the HTML in which Wagtail stores rich text, without rewriting the parts that stay."""

import html
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from html.parser import HTMLParser
from typing import NamedTuple

BLOCK_KEY = "data-block-key"
"""The editor's name for a paragraph, by which a comment finds its place."""
EMPTY_ELEMENTS = frozenset({"br", "hr", "embed", "img"})
_INSIDE_TAG = r"""(?:"[^"]*+"|'[^']*+'|[^'"<>])*+"""
# A comment, and an element whose content is not text, is one piece of markup with all that it holds.
_MARKUP = re.compile(
    rf"(<!--.*?(?:-->|\Z)|<script\b.*?(?:</script>|\Z)|<style\b.*?(?:</style>|\Z)|</?[a-z]{_INSIDE_TAG}>)",
    re.DOTALL | re.IGNORECASE,
)
_KEY = re.compile(rf' {BLOCK_KEY}="[^"<>]*"')
_PARAGRAPH_END = re.compile(r"</(?:h\d|li|blockquote)>|<(?:br|hr|embed)\b.*", re.DOTALL)


class Tag(NamedTuple):
    """A start or end tag. A comment has no ``name``."""

    name: str
    attributes: dict[str, str]
    is_end: bool = False

    def __str__(self) -> str:
        if self.is_end:
            return f"</{self.name}>"
        attributes = "".join(f' {name}="{html.escape(value)}"' for name, value in self.attributes.items())
        return f"<{self.name}{attributes}{'/' if self.name in EMPTY_ELEMENTS else ''}>"


class _FirstTag(HTMLParser):
    tag: Tag | None = None

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.tag = self.tag or Tag(tag, {name: value or "" for name, value in reversed(attrs)})
        self.tag = self.tag._replace(attributes=dict(sorted(self.tag.attributes.items(), key=_usual_order)))

    def handle_endtag(self, tag: str) -> None:
        self.tag = self.tag or Tag(tag, {}, is_end=True)


def _usual_order(attribute: tuple[str, str]) -> tuple[bool, str]:
    return attribute[0] not in ("linktype", "embedtype"), attribute[0]


def tag_of(markup: str) -> Tag:
    """Return the first tag in a piece of markup."""
    parser = _FirstTag()
    with suppress(AssertionError):  # The parser's way to refuse a declaration.
        parser.feed(markup)
    return parser.tag or Tag("", {})


def pieces_of(source: str) -> list[str]:
    """Split HTML so that the even places hold its texts, and the odd places its markup."""
    return _MARKUP.split(source)


def _rewritten(source: str, text: Callable[[str], str], markup: Callable[[str], str]) -> str:
    return "".join((markup if place % 2 else text)(piece) for place, piece in enumerate(pieces_of(source)))


def without_key(markup: str) -> str:
    return _KEY.sub("", markup)


def without_keys(source: str) -> str:
    """Return rich text as a caller reads it, without the editor's keys."""
    return _rewritten(source, str, without_key) if BLOCK_KEY in source else source


def edit_texts(source: str, edit: Callable[[str], str]) -> str:
    """Put each text between two tags through ``edit``. What that adds is text, whatever it looks like."""

    def edited(piece: str) -> str:
        text = html.unescape(piece)
        return piece if not piece or (new := edit(text)) == text else html.escape(new, quote=False)

    return _rewritten(source, edited, str)


def normalised(source: str) -> str:
    """Return a spelling of rich text that stays the same when the editor saves it unchanged."""

    def text(piece: str) -> str:
        return html.escape(re.sub(r"[ \t\n\f\r]+", " ", html.unescape(piece)), quote=False)

    def markup(piece: str) -> str:
        tag = tag_of(without_key(piece))
        name = {"strong": "b", "em": "i"}.get(tag.name, tag.name)
        return piece if name in ("", "script", "style") else str(tag._replace(name=name))

    source = re.sub(r" ?(</?(?:p|h\d|ul|ol|li|blockquote)>) ?", r"\1", _rewritten(source, text, markup))
    return source.replace("<p></p>", "").strip()


def readable(source: str) -> str:
    """Return rich text for a diff: a line for each paragraph, with the other tags left in."""

    def markup(piece: str) -> str:
        return {"<p>": "", "</p>": "\n"}.get(piece, f"{piece}\n" if _PARAGRAPH_END.fullmatch(piece) else piece)

    # An escaped < stays so, or a text could pass for a tag.
    return _rewritten(normalised(source), lambda piece: piece.replace("&amp;", "&"), markup).strip()


def paragraphs_in(pieces: list[str], starts: Callable[[int], bool]) -> Iterator[tuple[int, str]]:
    """Yield the place of each piece of markup that ``starts`` a paragraph, and that paragraph's text."""
    places = [place for place in range(1, len(pieces), 2) if starts(place)]
    for place, end in zip(places, [*places[1:], len(pieces)], strict=False):
        yield place, "".join(pieces[place + 1 : end : 2])
