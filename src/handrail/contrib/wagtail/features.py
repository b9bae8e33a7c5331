"""Holding rich text that a caller has sent to its editor's feature list."""

import html
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from difflib import SequenceMatcher
from typing import Any

from bs4 import BeautifulSoup
from wagtail.admin.rich_text.converters import html_to_contentstate as handlers
from wagtail.admin.rich_text.converters.contentstate import ContentstateConverter
from wagtail.admin.rich_text.converters.html_ruleset import HTMLRuleset
from wagtail.rich_text import features as registry
from wagtail.whitelist import check_url

from handrail import Context, InputError
from handrail.contrib.wagtail.choosers import chosen_key
from handrail.contrib.wagtail.markup import (
    BLOCK_KEY,
    EMPTY_ELEMENTS,
    Tag,
    paragraphs_in,
    pieces_of,
    tag_of,
    without_key,
)
from handrail.contrib.wagtail.permissions import model_of

_INLINE = (handlers.InlineStyleElementHandler, handlers.InlineEntityElementHandler, handlers.LineBreakHandler)
_LINKS_AND_EMBEDS = {
    "a[href]": '<a href="URL">',
    'a[linktype="page"]': '<a linktype="page" id="ID">',
    'a[linktype="document"]': '<a linktype="document" id="ID">',
    'embed[embedtype="image"]': '<embed embedtype="image" id="ID" format="fullwidth" alt="TEXT"/>',
    'embed[embedtype="media"]': '<embed embedtype="media" url="URL"/>',
}
"""How each of Wagtail's own links and embeds is written, by its selector."""
_SYNONYMS = ("strong", "em")


class Features:
    """The markup that one rich text editor can hold, according to its features' conversion rules."""

    def __init__(self, widget: Any, listed: Iterable[str] | None) -> None:
        names = getattr(widget, "features", None)
        names = listed if names is None else names
        self.names = list(registry.get_default_features() if names is None else names)
        self.handlers = {"p": handlers.BlockElementHandler("unstyled"), "br": handlers.LineBreakHandler()}
        for name in self.names:
            self.handlers |= (registry.get_converter_rule("contentstate", name) or {}).get("from_database_format", {})
        self.selectors = HTMLRuleset({selector: selector for selector in self.handlers})

    def __str__(self) -> str:
        """Return the tags that a caller may write."""
        return " ".join(_LINKS_AND_EMBEDS.get(each, f"<{each}>") for each in self.handlers if each not in _SYNONYMS)

    def _selector(self, tag: Tag) -> str | None:
        return None if tag.is_end else self.selectors.match(tag.name, tag.attributes)

    def _is(self, tag: Tag, kinds: Any) -> bool:
        return isinstance(self.handlers.get(self._selector(tag) or ""), kinds)

    def accept(self, ctx: Context, sent: str, stored: str) -> str:
        """Return the HTML to store, or raise ``InputError``. Markup that ``stored`` has already may stay as it is."""
        pieces, before = pieces_of(sent), pieces_of(stored)
        pieces[::2] = [text.replace("<", "&lt;") for text in pieces[::2]]
        if stored and list(map(without_key, pieces[1::2])) == list(map(without_key, before[1::2])):
            pieces[1::2] = before[1::2]
            return "".join(pieces)
        known, tags = Counter(map(without_key, before[1::2])), list[Tag]()
        for place in range(1, len(pieces), 2):
            piece = without_key(pieces[place])
            tag = tag_of(piece)
            if known[piece] and (tag.name not in EMPTY_ELEMENTS or piece.endswith("/>")):
                known[piece] -= 1
            else:
                self._require_allowed(ctx, tag)
                piece = "" if tag.is_end and tag.name in EMPTY_ELEMENTS else str(tag)
            pieces[place] = piece
            tags.append(tag)
        self._require_nested(tags)
        if all(tag.is_end or self._is(tag, _INLINE) for tag in tags):
            text = "".join(pieces).strip()
            parts = [text] if tags else re.split(r"\s*\n\s*\n\s*", text)
            return "".join(f"<p>{part}</p>" for part in parts if part)
        self._keep_keys(pieces, before)
        return "".join(pieces).strip()

    def _require_allowed(self, ctx: Context, tag: Tag) -> None:
        if tag.is_end:
            return
        if (selector := self._selector(tag)) is None:
            what = str(tag)[:100] if tag.name else "A comment"
            raise InputError(f"{what} is not among this text's features. It takes only: {self}")
        if form := _LINKS_AND_EMBEDS.get(selector):
            usual = tag_of(form).attributes.keys()
            # A site's own rule for links may keep more, such as a target.
            is_kept = (
                tag.name == "a" and "href" in usual and tag.attributes.keys() > usual and not self._lost_attributes(tag)
            )
            if tag.attributes.keys() != usual and not is_kept:
                raise InputError(f"Write {str(tag)[:100]} with exactly these attributes: {form}")
            try:
                _require_target(ctx, tag)
            except InputError as error:
                raise InputError(f"{str(tag)[:100]}: {error.message}") from None
        elif lost := self._lost_attributes(tag):
            raise InputError(f"The editor cannot keep {min(lost)[:40]} on <{tag.name}>. Leave that attribute out.")

    def _lost_attributes(self, tag: Tag) -> set[str]:
        """Return the attributes that the editor would drop. Only its own conversion knows those of a site's feature."""
        if not tag.attributes:
            return set()
        converter = ContentstateConverter(self.names)
        source = str(tag) if tag.name in EMPTY_ELEMENTS else f"{tag}x</{tag.name}>"
        try:
            saved = converter.to_database_format(converter.from_database_format(source))
        except (AssertionError, LookupError, ValueError):
            saved = ""
        element = BeautifulSoup(saved, "html.parser", multi_valued_attributes=None).find(tag.name)
        kept = getattr(element, "attrs", {})
        return {name for name, value in tag.attributes.items() if kept.get(name) != value}

    def _require_nested(self, tags: list[Tag]) -> None:
        """Refuse tags in an order that the editor could not open, or would rearrange."""
        open_tags: list[Tag] = []
        for tag in tags:
            if tag.name in EMPTY_ELEMENTS or (tag.name in ("", "script", "style") and not tag.is_end):
                continue
            parent = open_tags[-1] if open_tags else None
            if tag.is_end:
                if parent is None or parent.name != tag.name:
                    advice = f"Close <{parent.name}> first." if parent else "It closes nothing."
                    raise InputError(f"{str(tag)[:100]} is out of place. {advice}")
                open_tags.pop()
                continue
            in_list = parent is not None and self._is(parent, handlers.ListElementHandler)
            if self._is(tag, handlers.ListItemElementHandler):
                if not in_list:
                    raise InputError(f"<{tag.name}> belongs directly inside a list.")
            elif (
                parent
                and self._selector(parent)
                and self._is(tag, (handlers.BlockElementHandler, handlers.ListElementHandler))
            ):
                is_sublist = self._is(tag, handlers.ListElementHandler) and (in_list or parent.name == "li")
                if not is_sublist:
                    raise InputError(f"The editor cannot keep <{tag.name}> inside <{parent.name}>. Put it after that.")
            open_tags.append(tag)
        if open_tags:
            raise InputError(f"<{open_tags[-1].name}> is never closed. Send the whole text, with every end tag.")

    def _keep_keys(self, pieces: list[str], before: list[str]) -> None:
        """Give each paragraph the key of the one that it replaces, so that comments on it keep their place."""
        old = list(paragraphs_in(before, lambda place: BLOCK_KEY in tag_of(before[place]).attributes))
        new = list(paragraphs_in(pieces, lambda place: self._is(tag_of(pieces[place]), handlers.BlockElementHandler)))
        for (old_place, _), (place, _) in _paired(old, new):
            key = html.escape(tag_of(before[old_place]).attributes[BLOCK_KEY])
            pieces[place] = f'{pieces[place][:-1]} {BLOCK_KEY}="{key}">'


def _paired(old: list[tuple[int, str]], new: list[tuple[int, str]]) -> Iterator[tuple[Any, Any]]:
    for _, a, b, c, d in SequenceMatcher(None, [text for _, text in old], [text for _, text in new]).get_opcodes():
        yield from zip(old[a:b], new[c:d], strict=False)


def _require_target(ctx: Context, tag: Tag) -> None:
    """Refuse a link or an embed that leads where the editor's choosers do not."""
    attributes = tag.attributes
    if "href" in attributes or "url" in attributes:
        if not check_url(attributes.get("href") or attributes.get("url") or ""):
            raise InputError("An address is relative, or starts with https:, http:, ftp:, mailto: or tel:.")
        return
    rows = model_of(attributes.get("linktype", "image"))._default_manager.all()
    if str(chosen_key(ctx, rows, attributes["id"])) != attributes["id"]:
        raise InputError("Write only the number in id.")
    if "format" in attributes:
        from wagtail.images.formats import get_image_formats  # The app need not be installed.

        if attributes["format"] not in (names := [each.name for each in get_image_formats()]):
            raise InputError(f"The formats are: {', '.join(names)}.")
