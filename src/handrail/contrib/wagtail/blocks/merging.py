"""Merging two people's changes to the order of the same blocks."""

from collections.abc import Collection, Sequence
from difflib import SequenceMatcher


def moved(old: Sequence[str], new: Sequence[str]) -> set[str]:
    """Return the ids that have changed their place among those that both lists have."""
    shared = {*old} & {*new}
    old, new = ([each for each in ids if each in shared] for ids in (old, new))
    runs = SequenceMatcher(None, old, new, autojunk=False).get_matching_blocks()
    return shared - {each for start, _, size in runs for each in old[start : start + size]}


def merged_order(
    base: Sequence[str], ours: Sequence[str], theirs: Sequence[str], kept: Collection[str]
) -> tuple[list[str], list[str]]:
    """Return the ``kept`` ids in their order with our moves and additions, and those that both moved differently."""
    differing = moved(ours, theirs)
    our_moves = moved(base, ours) if differing else set()
    clashes = our_moves & moved(base, theirs)
    order = [each for each in theirs if each in kept and each not in our_moves]
    placed, position = {*order}, 0
    for each in ours:
        if each in placed:
            position = order.index(each) + 1
        elif each in kept:
            order.insert(position, each)
            position += 1
    return order, sorted(clashes)
