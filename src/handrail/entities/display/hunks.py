"""This module compares two texts word by word, in about linear time."""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import accumulate
from typing import Any, TypeAlias

CONTEXT = 40
SHOWN_HUNKS = 50
SHOWN_SIDE = 1000
_SMALL = 200
"""Up to this many words a side, difflib's quadratic search is quick."""
_SEARCHES = 2 * SHOWN_HUNKS
"""After this many such searches, the rest is told in larger spans. They are only counted, not shown."""
_REACH = 40
"""How many words an edit may have in a text so repetitive that no run in it is unique."""
_RUNS = (8, 1)
"""Texts are lined up on runs of this many words that each has once. Long runs first, since single words repeat."""
_WORD = re.compile(r"\w+|\s+|.", re.DOTALL)
Span: TypeAlias = tuple[int, int, int, int]


def changed_spans(old: str, new: str) -> list[Span]:
    """Return where the texts differ, as (old start, old end, new start, new end) in characters."""
    left, right = _WORD.findall(old), _WORD.findall(new)
    at_left, at_right = [0, *accumulate(map(len, left))], [0, *accumulate(map(len, right))]
    spans: list[Span] = []
    for a, b, c, d in _differences(left, right, (0, len(left), 0, len(right)), _RUNS, iter(range(_SEARCHES))):
        span = (at_left[a], at_left[b], at_right[c], at_right[d])
        if spans and not old[spans[-1][1] : span[0]].strip():
            span = (spans[-1][0], span[1], spans.pop()[2], span[3])
        spans.append(span)
    return spans


def hunks(old: str, new: str, limit: int = SHOWN_HUNKS) -> list[dict[str, Any]]:
    """Return each difference with its offset in the old text and the words around it."""
    spans = changed_spans(old, new)
    found: list[dict[str, Any]] = [
        {
            "offset": a,
            "before": old[max(0, a - CONTEXT) : a],
            "old": _side(old[a:b]),
            "new": _side(new[c:d]),
            "after": old[b : b + CONTEXT],
        }
        for a, b, c, d in spans[:limit]
    ]
    return [*found, {"more": len(spans) - limit}] if len(spans) > limit else found


def _side(text: str) -> str:
    return text if len(text) <= SHOWN_SIDE else f"{text[:SHOWN_SIDE]}… [{len(text)} characters in all]"


def _differences(
    left: list[str], right: list[str], span: Span, runs: Sequence[int], searches: Iterator[int]
) -> Iterator[Span]:
    a, b, c, d = span
    while a < b and c < d and left[a] == right[c]:
        a, c = a + 1, c + 1
    while a < b and c < d and left[b - 1] == right[d - 1]:
        b, d = b - 1, d - 1
    if a == b and c == d:
        return
    is_small = max(b - a, d - c) <= _SMALL
    if a == b or c == d or ((is_small or not runs) and next(searches, None) is None):
        yield a, b, c, d
    elif is_small:
        for tag, i, j, k, m in SequenceMatcher(None, left[a:b], right[c:d], autojunk=False).get_opcodes():
            if tag != "equal":
                yield a + i, a + j, c + k, c + m
    elif not runs:
        i, k = _next_agreement(left[a:b], right[c:d])
        yield a, a + i, c, c + k
        yield from _differences(left, right, (a + i, b, c + k, d), runs, searches)
    else:
        start_left, start_right = a, c
        for i, k in _anchors(left[a:b], right[c:d], runs[0]):
            if (a + i, c + k) != (start_left, start_right):
                yield from _differences(left, right, (start_left, a + i, start_right, c + k), runs[1:], searches)
            start_left, start_right = a + i + 1, c + k + 1
        yield from _differences(left, right, (start_left, b, start_right, d), runs[1:], searches)


def _next_agreement(left: list[str], right: list[str]) -> tuple[int, int]:
    """Return the nearest places from which both sides are alike, or else their ends."""
    for distance in range(1, _REACH):
        for i in range(distance + 1):
            run = left[i : i + _REACH]
            if len(run) == _REACH and run == right[distance - i : distance - i + _REACH]:
                return i, distance - i
    return len(left), len(right)


def _anchors(left: list[str], right: list[str], length: int) -> list[tuple[int, int]]:
    """Return the longest chain of runs that both sides have once, in the same order (patience sorting)."""
    runs_left, runs_right = (list(zip(*(side[n:] for n in range(length)), strict=False)) for side in (left, right))
    counts_left, counts_right = Counter(runs_left), Counter(runs_right)
    places = {run: k for k, run in enumerate(runs_right) if counts_right[run] == 1}
    tops: list[int] = []
    chains: list[Any] = []
    for i, run in enumerate(runs_left):
        if counts_left[run] == 1 and (k := places.get(run)) is not None:
            pile = bisect_left(tops, k)
            tops[pile : pile + 1], chains[pile : pile + 1] = [k], [(i, k, chains[pile - 1] if pile else None)]
    anchors, link = [], chains[-1] if chains else None
    while link:
        anchors.append((link[0], link[1]))
        link = link[2]
    return anchors[::-1]
