"""This module cuts long values short, and recognises a cut value that a caller sends back.

A read stores nothing, so a value that comes back without its marker is recognised by comparing it with the whole.
"""

import json
import re
from collections.abc import Collection, Iterator, Sequence
from itertools import groupby
from os.path import commonprefix
from typing import Any

OVERWRITE = "$overwrite"
"""``{"$overwrite": value}`` sets a value that would be refused as a part of the present one."""
SHOWN_MEMBERS = 100
SHOWN_TEXT = 2000
"""Where ``entity_load`` cuts a text."""
PAGE_OF_TEXT = 8000
SHORT_CUTS = (200, 300)
"""Where lists, diffs and conflicts cut a text."""
PAGE_STEP = 1000
"""Every other cut, and the end of every page whose length the caller did not choose, is at a multiple of this."""
_MARKER = re.compile(r"\[cut: (?:\d+ (?:characters )?in all|there may be more)|… \[\d+ characters in all\]")
_RUN = 24
"""Two texts that have this many characters in a row in common are taken to share a passage."""
_NEAR = 30
_MANY_CHARACTERS = 500
_MANY_MEMBERS = 50


def cut(text: str, limit: int) -> str:
    if len(text) <= limit:
        return text
    return f"{text[:limit]}… [cut: {len(text)} characters in all; read on with field_get_value, offset {limit}]"


def cut_list(items: list[Any], limit: int) -> list[Any]:
    return items if len(items) <= limit else [*items[:limit], list_marker(len(items), limit)]


def list_marker(total: int | None, shown: int) -> str:
    """Return the last item of a list that is cut. ``total`` is ``None`` where the items were not counted."""
    extent = "there may be more" if total is None else f"{total} in all"
    return f"[cut: {extent}; read on with field_get_value, offset {shown}]"


def is_cut(value: Any, stored: Any = None) -> bool:
    """Return whether ``value`` has the marker of a cut, at any depth. One that ``stored`` has too is ordinary data."""
    if isinstance(value, str) and "[" not in value:
        return False
    return bool((found := {*_markers(value)}) and found - {*_markers(stored)})


def _markers(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield from _MARKER.findall(value)
    elif isinstance(value, dict | list | tuple):
        for item in value.items() if isinstance(value, dict) else value:
            yield from _markers(item)


def is_part_of(value: Any, whole: Any) -> bool:
    """Return whether ``value`` is the start or a page of a long text or JSON value, perhaps with small edits.

    It is if it stops at or before the place where a read cuts. Of a value that a load does not show whole, it also is
    if it lacks a long beginning or end.
    """
    if not isinstance(value, str | list | dict) or not isinstance(whole, str | list | dict):
        return False
    part, text = (v if isinstance(v, str) else json.dumps(v, ensure_ascii=False) for v in (value, whole))
    if len(text) <= min(SHORT_CUTS):
        return False
    if len(text) <= SHOWN_TEXT and len([*dropped_keys(whole, value)]) == 1 and _only_lacks_keys(value, whole):
        return False
    part, text = re.sub(r"\r?\n", "\r\n" if "\r\n" in text else "\n", part).rstrip(), text.rstrip()
    last = len(part) - _RUN
    # An even sample, so that the work grows with the length of the text and not with its square.
    step = max(_RUN // 2, len(part) // 200)
    shared = [at for at in range(0, last + 1, step) if part[at : at + _RUN] in text]
    if len(shared) * step < min(SHORT_CUTS) / 3:
        return False
    start = _place(part, text, shared[0], 0) - shared[0]
    ending = next(at for at in range(min(last, shared[-1] + step), -1, -1) if part[at : at + _RUN] in text)
    place = _place(part, text, ending, start + ending)
    end = place + len(commonprefix([part[ending:], text[place:]]))  # noqa: RUF071 - these are not paths
    lacking = len(text) - (place + len(part) - ending)
    if len(shared) * step >= (end - max(start, 0)) / 3:
        for limit in (*SHORT_CUTS, round(end / PAGE_STEP) * PAGE_STEP):
            stops_there = abs(end - limit) <= 1 or (-_NEAR <= end - limit <= _NEAR // 3 and lacking > _NEAR)
            if stops_there and max(end, limit) < len(text):
                return True
        for limit in (*SHORT_CUTS, SHOWN_TEXT, PAGE_OF_TEXT):
            # The caller may have trimmed what they read, and added to it. A longer unseen tail is more to lose.
            trimmed = min(limit * 3 // 4, 5 * (len(text) - limit - _NEAR))
            if trimmed > 0 and -trimmed <= end - limit <= _NEAR // 3 and text[-2 * _NEAR :] not in part:
                return True
    is_much_shorter = len(text) > SHOWN_TEXT and len(text) - len(part) >= _MANY_CHARACTERS
    return is_much_shorter and len(shared) * step >= len(part) / 2 and max(start, lacking) >= _MANY_CHARACTERS


def _only_lacks_keys(value: Any, whole: Any) -> bool:
    if isinstance(value, dict) and isinstance(whole, dict):
        return all(_only_lacks_keys(value[key], whole[key]) for key in value.keys() & whole.keys())
    if isinstance(value, list) and isinstance(whole, list):
        return len(value) == len(whole) and all(map(_only_lacks_keys, value, whole))
    return bool(value == whole)


def _place(part: str, text: str, at: int, expected: int) -> int:
    """Return where ``text`` has the passage that ``part`` has at ``at``.

    A passage may be there many times. It is widened for as long as it is found, and the nearest place is taken.
    """
    before, after, width = 0, _RUN, _RUN
    while width < 2 * len(part):
        if part[max(0, at - width) : at + after] in text:
            before = min(at, width)
        if part[at - before : at + width] in text:
            after = width
        width *= 2
    passage, origin = part[at - before : at + after], max(0, expected - before)
    places = (text.find(passage, origin), text.rfind(passage, 0, origin + len(passage)))
    return min((place for place in places if place >= 0), key=lambda place: abs(place - origin)) + before


def is_page_of(sent: Collection[str], members: Sequence[str]) -> bool:
    """Return whether ``sent`` is the start or a page of a long list of ``members``, perhaps with small edits."""
    kept = [member in sent for member in members]
    if sum(kept) < max(10, len(sent) / 2):
        return False
    last_page = (len(kept) - 1) // SHOWN_MEMBERS * SHOWN_MEMBERS
    gaps = (len(list(run)) for is_kept, run in groupby(kept) if not is_kept)
    return not any(kept[last_page:]) or any(gap >= _MANY_MEMBERS for gap in gaps)


def dropped_keys(old: Any, new: Any, path: str = "") -> Iterator[str]:
    """Yield the path of each key, at any depth, that the JSON value ``old`` has and ``new`` lacks."""
    if isinstance(old, dict):
        for key, item in old.items():
            if isinstance(new, dict) and key in new:
                yield from dropped_keys(item, new[key], f"{path}{key}.")
            else:
                yield f"{path}{key}"
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        # In lists of different lengths, nothing says which item has become which.
        for index, pair in enumerate(zip(old, new, strict=True)):
            yield from dropped_keys(*pair, f"{path}{index}.")
