"""This module finds and replaces a passage in a text, whatever its line ends and Unicode composition."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from functools import partial
from itertools import islice

from handrail.tools import InputError
from handrail.tools.wording import quoted

_NEAR_MISS = 200
"""A loose search costs the passage's length at each place in the text, so it takes only this much of a passage."""
_PIECE = 5
"""The nearest passage is the place that has most of the passage's pieces of this length."""
_SCANNED = 10_000_000
"""About how many characters the search for those pieces reads in all."""
_LETTER = 32
"""A letter is composed with fewer marks than this. Sorting an endless run of marks would take quadratic time."""
_LINE_END = re.compile(r"\r\n|\r|\n")
_INSIDE = -1
_compose = partial(unicodedata.normalize, "NFC")


class Search:
    """A search for a passage in a text. Every offset is one in the text as it was given."""

    def __init__(self, text: str, passage: str, *, any_case: bool = False) -> None:
        self.text = text
        self._composed, self._offsets = _composed(text)
        self._passage = _composed(passage)[0]
        lines = map(re.escape, _LINE_END.split(self._passage))
        self._pattern = re.compile(r"(?:\r\n|\r(?!\n)|\n)".join(lines), re.IGNORECASE if any_case else re.NOFLAG)

    def spans(self, offset: int = 0) -> Iterator[tuple[int, int]]:
        """Yield the span of each match from ``offset`` on."""
        position = offset
        if not isinstance(self._offsets, range):
            position = next((i for i, start in enumerate(self._offsets) if start >= offset), len(self._offsets))
        for match in self._pattern.finditer(self._composed, position):
            if _INSIDE not in (span := (self._offsets[match.start()], self._offsets[match.end()])):
                yield span

    def loose(self) -> tuple[int, int] | None:
        """Return the first place that differs from the passage only in case, spaces or quotation marks."""
        words = self._passage.split() if len(self._passage) <= _NEAR_MISS else []
        pattern = r"\s+".join(re.sub(r"['\"‘’“”]", "['\"‘’“”]", re.escape(word)) for word in words)  # noqa: RUF001
        match = re.search(pattern, self._composed, re.IGNORECASE) if words else None
        return match and self._widened(*match.span())

    def nearest(self) -> tuple[int, int] | None:
        """Return the place that is most like the start of the passage, if any is close."""
        if span := self.loose():
            return span
        passage, text = self._passage[:_NEAR_MISS], self._composed
        size = min(_PIECE, max(2, len(passage) // 3))
        votes: Counter[int] = Counter()
        for at in range(0, len(passage) - size + 1, 1 + len(passage) * len(text) // _SCANNED):
            places = [
                m.start() for m in islice(re.finditer(re.escape(passage[at : at + size]), text, re.IGNORECASE), 200)
            ]
            for place in places:
                votes[place - at] += 1000 // len(places)  # A rare piece says more than a common one.
        best, found = len(passage) // 2, None
        for place, _ in votes.most_common(5):
            start = max(0, place - 20)
            window = text[start : place + len(passage) + 20]
            blocks = SequenceMatcher(None, window, passage, autojunk=False).get_matching_blocks()
            blocks = [block for block in blocks if block.size > 1]
            if (shared := sum(block.size for block in blocks)) > best:
                first, last = blocks[0], blocks[-1]
                end = start + last.a + len(passage) - last.b
                best, found = shared, self._widened(max(0, start + first.a - first.b), min(len(text), end))
        return found

    def _widened(self, start: int, end: int) -> tuple[int, int]:
        """Convert a span of the composed text to whole letters of the given text."""
        while self._offsets[start] == _INSIDE:
            start -= 1
        while self._offsets[end] == _INSIDE:
            end += 1
        return self._offsets[start], self._offsets[end]


def _composed(text: str) -> tuple[str, Sequence[int]]:
    """Return the text in normal form C, and for each offset in that the offset in ``text``."""
    if text.isascii():
        return text, range(len(text) + 1)
    parts, offsets, done = list[str](), list[int](), 0
    for start, end in _uncomposed_letters(text):
        letter = _compose(text[start:end])
        parts += [text[done:start], letter]
        offsets += [*range(done, start + 1), *[_INSIDE] * (len(letter) - 1)]
        done = end
    if not parts:
        return text, range(len(text) + 1)
    return "".join([*parts, text[done:]]), [*offsets, *range(done, len(text) + 1)]


def _uncomposed_letters(text: str) -> Iterator[tuple[int, int]]:
    """Yield the span of each letter, with its marks, that normal form C writes otherwise."""
    for run in re.finditer(r"[\x00-\x7f]?[^\x00-\x7f]+", text):
        if len(run[0]) <= 1000 and unicodedata.is_normalized("NFC", run[0]):
            continue
        start = run.start()
        for end in range(start + 1, run.end() + 1):
            letter = text[start:end]
            if end < run.end() and len(letter) < _LETTER and _continues(letter, text[end]):
                continue
            if _compose(letter) != letter:
                yield start, end
            start = end


def _continues(letter: str, character: str) -> bool:
    """Return whether the character is part of the letter, as a mark or a piece of a Korean syllable is."""
    if unicodedata.combining(character):
        return True
    return _compose(letter + character) != _compose(letter) + _compose(character)


def require_passage(text: str, find: str, *, once: bool) -> None:
    """Fail unless the text has the passage or, with ``once``, has it exactly once."""
    search = Search(text, find)
    if not (spans := list(search.spans())):
        raise InputError(f"This text is not in the field. {_near_miss(search)}", path="find")
    first = spans[0][0]
    if once and next(search.spans(first + (2 if text.startswith("\r\n", first) else 1)), None):
        raise InputError(
            f"This text is in the field {max(2, len(spans))} times. Add the words around the one that "
            "you mean, or pass all=true.",
            path="find",
        )


def replaced(text: str, find: str, replace: str) -> tuple[str, int]:
    """Return the text with every match of the passage replaced, and the count. New lines end as the text's do."""
    if not (spans := list(Search(text, find).spans())):
        return text, 0
    if line_end := _LINE_END.search(text, spans[0][0]) or _LINE_END.search(text):
        replace = _LINE_END.sub(line_end[0], replace)
    kept = zip([0, *(end for _, end in spans)], [*(start for start, _ in spans), len(text)], strict=True)
    return replace.join(text[start:end] for start, end in kept), len(spans)


def _near_miss(search: Search) -> str:
    if span := search.loose():
        return f"The field has {quoted(search.text[slice(*span)], 2 * _NEAR_MISS)}; send that."
    advice = "Look for it with field_get_value's find."
    if span := search.nearest():
        passage = quoted(search.text[slice(*span)], 2 * _NEAR_MISS)
        return f"The nearest passage, at offset {span[0]}, is {passage}. {advice}"
    return advice
