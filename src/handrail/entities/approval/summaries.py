"""These functions sum up a proposal of many rows, and find the rows that differ from the rest.

They read only diffs that the viewer may see, so nothing hidden has a say in a count or an order.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from statistics import median
from typing import NamedTuple

from django.utils.translation import gettext

from handrail.entities.display.diff_lines import DiffLine, RowDiff
from handrail.entities.drafts.formats import ProposedWrite
from handrail.entities.fields.registry import adapter_of
from handrail.entities.policies.exposures import exposures

USUAL = 0.75
"""What this share of the rows has in common is usual, and a row without it is not."""
_NUMBERS = ("integer", "decimal", "number")


class Step(NamedTuple):
    """How many rows of one type a proposal adds, changes, deletes or acts on."""

    verb: str
    noun: str
    rows: int


class FieldSummary(NamedTuple):
    """How many rows have a new value in one field."""

    label: str
    rows: int
    value: str
    """The commonest new value."""
    rows_with_value: int
    span: tuple[str, str] | None
    """The lowest and the highest new value of a number."""


class Consequence(NamedTuple):
    """What a proposal does beyond setting fields, such as a delete or an action, and the rows that it does it to."""

    verb: str
    note: str
    sections: list[RowDiff]


def steps_of(writes: Sequence[ProposedWrite]) -> list[Step]:
    counts = Counter[tuple[str, str]]()
    for write in writes:
        counts[write.verb, write.type] += len(write.ids) or 1
    return [Step(verb, _noun(label, rows), rows) for (verb, label), rows in counts.items()]


def _noun(label: str, rows: int) -> str:
    if label not in exposures:
        return label
    options = exposures[label].model._meta
    return str(options.verbose_name if rows == 1 else options.verbose_name_plural)


def consequences_of(sections: Sequence[RowDiff]) -> list[Consequence]:
    """Return the deletes, the actions and the other rows with a note. The rarest come first."""
    groups = defaultdict(list)
    for each in sections:
        if each.note or each.verb in ("delete", "action"):
            groups[each.verb, each.note].append(each)
    return sorted((Consequence(*key, group) for key, group in groups.items()), key=lambda each: len(each.sections))


def fields_of(sections: Sequence[RowDiff]) -> list[FieldSummary]:
    summaries = []
    for (verb, *_), found in _lines_by_field(sections).items():
        if verb != "delete":
            lines = [line for _, line in found]
            [(value, rows)] = Counter(line.texts[1] for line in lines).most_common(1)
            numbers = sorted((number, line.texts[1]) for line in lines if (number := _number(line, "new")) is not None)
            span = (numbers[0][1], numbers[-1][1]) if numbers else None
            summaries.append(FieldSummary(lines[0].label, len(lines), value, rows, span))
    return summaries


def unusual_first(sections: Sequence[RowDiff]) -> list[tuple[RowDiff, list[str]]]:
    """Return each row with what is unusual about it: stale rows first, then unusual ones, then the rest in order."""
    remarks: dict[int, list[str]] = defaultdict(list)
    for position, remark in _remarks(sections):
        remarks[position].append(remark)
    rows = [(each, remarks[position]) for position, each in enumerate(sections)]
    return sorted(rows, key=lambda row: (not row[0].stale, not (row[1] and row[0].note), not row[1]))


def _remarks(sections: Sequence[RowDiff]) -> Iterator[tuple[int, str]]:
    kinds = Counter((each.verb, each.type) for each in sections)
    for position, each in enumerate(sections):
        if _is_rare(kinds[each.verb, each.type], len(sections)):
            yield position, gettext("Few other rows have this step.")
    for consequence in consequences_of(sections):
        first = consequence.sections[0]
        if first.note and _is_rare(len(consequence.sections), kinds[first.verb, first.type]):
            own = {id(each) for each in consequence.sections}
            remark = gettext("Few other rows have this effect.")
            yield from ((position, remark) for position, each in enumerate(sections) if id(each) in own)
    for (verb, label, _), found in _lines_by_field(sections).items():
        names = {"field": found[0][1].label}
        if verb == "delete":
            continue
        if _is_rare(len(found), kinds[verb, label]):
            yield from ((position, gettext("Few other rows set %(field)s.") % names) for position, _ in found)
        else:
            yield from ((position, gettext("%(field)s is unlike the others.") % names) for position in _outliers(found))


def _is_rare(count: int, total: int) -> bool:
    return count <= total * (1 - USUAL)


def _lines_by_field(sections: Sequence[RowDiff]) -> dict[tuple[str, str, str], list[tuple[int, DiffLine]]]:
    """Return the lines of each verb, type and field, each with its row's position."""
    found = defaultdict(list)
    for position, each in enumerate(sections):
        for line in each.lines:
            found[each.verb, each.type, line.field].append((position, line))
    return found


def _outliers(found: Sequence[tuple[int, DiffLine]]) -> list[int]:
    """Return the rows that lack the usual new value. Without such a value, return those that move much further."""
    texts = {position: line.texts[1] for position, line in found}
    [(usual, count)] = Counter(texts.values()).most_common(1)
    if len(texts) * USUAL <= count < len(texts):
        return [position for position, text in texts.items() if text != usual]
    moves = {position: _move(line) for position, line in found}
    middle = median(moves.values())
    # The median deviation, unlike the mean, is not widened by the very rows that are looked for.
    allowed = max(5 * median(abs(move - middle) for move in moves.values()), abs(middle), 0.1)
    return [position for position, move in moves.items() if abs(move - middle) > allowed]


def _move(line: DiffLine) -> float:
    """Return how far a number or a text's length moves, as a share of the larger side. A first number is itself."""
    old, new = _number(line, "old"), _number(line, "new")
    if old is None and new is not None:
        return new
    if old is None or new is None:
        old, new = map(len, line.texts)
        if not (line.is_text and old):
            return 0 if new else -1
    return (new - old) / (max(abs(old), abs(new)) or 1)


def _number(line: DiffLine, side: str) -> float | None:
    if line.column is not None and adapter_of(line.column).kind in _NUMBERS and not line.column.choices:
        with suppress(TypeError, ValueError):
            return float(getattr(line, side))
    return None
