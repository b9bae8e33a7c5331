"""Saving many rows of one type as one change or one proposal: all of them, or none."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from typing import Any, NamedTuple, Protocol

from django.db.models import Model

from handrail.conf import setting
from handrail.db.querysets import with_keys
from handrail.db.scratch import Sightings
from handrail.entities.display.draft_changes import drafted_changes, keys_dropped_by
from handrail.entities.drafts.bound import BoundDraft
from handrail.entities.drafts.changes import ValueChange
from handrail.entities.fields.registry import adapter_of
from handrail.entities.fields.rows import columns_of, copy_of, id_of, reference_to
from handrail.entities.forms.bulk_editing import BulkEditor
from handrail.entities.forms.columns import NeedsView, RowChange, unique_sets
from handrail.entities.forms.replacing import set_or_replace
from handrail.entities.policies.access import Access
from handrail.entities.policies.site_code import has_hooks
from handrail.entities.writes.bulk_runs import left_over
from handrail.entities.writes.bulk_saves import BulkSave, may_save_in_bulk
from handrail.entities.writes.change_set import ChangeSet
from handrail.entities.writes.gate import checking, sharing_watch, together
from handrail.entities.writes.progress import with_progress
from handrail.entities.writes.proposals import map_texts
from handrail.entities.writes.rehearsals import Rehearsal, checked_first, followed, rehearsal, unrehearsed
from handrail.entities.writes.save import save_draft
from handrail.exceptions import Path
from handrail.tools import AccessError, Context, InputError, Problem

SAMPLE_ROWS = 3
_UNCHECKED_LINKS = "Only the site's own code can add these rows, so the links between new rows were not tried."


class Link(NamedTuple):
    """The row that an earlier ``place`` of the same batch adds, and the type that a relation takes it as."""

    place: str
    type: str


@dataclass(frozen=True, slots=True)
class BatchRow:
    """One row of a batch, and the values to set in it."""

    stored: Model | None
    """The row, locked and freshly read, or ``None`` for a new one. A batch has each stored row once."""
    values: Mapping[str, Any]
    place: str = ""
    """What an error and the sample call this row, such as ``"line 3"``. A stored row's default is its reference."""
    path: Path = ("values",)
    """The argument that holds the values. Every problem of this row is reported under it."""
    problems: Sequence[Problem] = ()
    """What the caller already knows to be wrong with this row. It is reported in its turn, with the other rows'."""
    links: Mapping[str, Link] = field(default_factory=dict)
    """Further values, for the relations that lead to a new row of this batch."""


class BatchRows(Protocol):
    """The rows of a batch, which is read more than once. Only a sequence of them can have links."""

    def __len__(self) -> int: ...
    def __iter__(self) -> Iterator[BatchRow]: ...


@dataclass(slots=True)
class BatchResult:
    """What a batch has saved or, in a dry run or a proposal, would save."""

    created: int = 0
    updated: int = 0
    unchanged: int = 0
    sample: list[dict[str, Any]] = field(default_factory=list)
    """The changes to the first few rows that have any."""
    dropped_keys: dict[str, list[str]] = field(default_factory=dict)
    """For each JSON field, the keys that any of the rows loses."""


def save_batch(access: Access, rows: BatchRows, *, dry_run: bool, max_problems: int) -> BatchResult:
    """Save every row, or propose that. If any row is wrong, save none and report up to about ``max_problems``."""
    ctx, several = access.ctx, len(rows) > 1

    def save() -> BatchResult:
        in_bulk = several and _may_save_in_bulk(access, rows)
        with closing(Sightings()) as taken, sharing_watch(ctx), ExitStack() as rest:
            return _save_each(access, rows, max_problems, taken, rest, in_bulk=in_bulk)

    with rehearsal(ctx, dry_run=dry_run), followed(ctx, several):
        at_once, rehearsed = partial(together, ctx, save), partial(together, ctx, partial(checked_first, ctx, save))
        if not several:
            return at_once()
        return rehearsed() if _has_hooks(access, rows) else unrehearsed(ctx, at_once, rehearsed)


def _has_hooks(access: Access, rows: BatchRows) -> bool:
    if (stored := next(iter(rows)).stored) is None:
        stored = access.sample
    return has_hooks(access, None) or (stored is not None and has_hooks(access, stored))


def _may_save_in_bulk(access: Access, rows: BatchRows) -> bool:
    if isinstance(rows, Sequence) and any(row.links for row in rows):
        return False
    return may_save_in_bulk(access, next(iter(rows)).stored)


def _save_each(
    access: Access, rows: BatchRows, max_problems: int, taken: Sightings, rest: ExitStack, *, in_bulk: bool
) -> BatchResult:
    """Save the rows in turn. After a failure, ``rest`` holds a dry run in which the others are only checked."""
    ctx, result, problems = access.ctx, BatchResult(), list[Problem]()
    state, added = Rehearsal.of(ctx), dict[str, Model | None]()
    linked = {link.place for row in rows for link in row.links.values()} if isinstance(rows, Sequence) else set()
    save_run = partial(_save_in_bulk, access, result, taken, problems, max_problems)
    numbered = enumerate(with_progress(ctx, rows, len(rows)))
    for position, row in left_over(ctx, numbered, save_run) if in_bulk else numbered:
        if position == setting("MAX_LIST_LENGTH") and ChangeSet.of(ctx).proposed:
            raise InputError(f"This needs approval, and a proposal may have {position} rows. Split it.")
        if len(problems) >= max_problems:
            left = len(rows) - position
            raise InputError(f"Nothing was saved. The last {left} of the rows were not checked.", problems=problems)
        stored, has_saved = row.stored, not ctx.work.dry_run and bool(result.created or result.updated)
        if stored is not None and has_saved and (stored := _read_again(access, stored)) is None:
            continue
        place = row.place or (reference_to(stored) if stored is not None else f"row {position + 1}")
        try:
            if row.problems:
                raise InputError(problems=row.problems)
            if problems and not all(added.get(link.place) for link in row.links.values()):
                continue  # It cannot be checked without a row that has not been added.
            bound = _drafted(access, stored, {**row.values, **_linked(ctx, row, added)})
            if stored is not None and not bound.draft.changes and not row.links:
                result.unchanged += 1
                continue
            _require_distinct(bound, taken, position)
            entry = _count(result, bound, row.place)
            state.last_row = None
            if save_draft(bound).saved and entry and bound.draft.stored is not None:
                entry["ref"] = reference_to(bound.draft.stored)  # A new row has had none until now.
            if stored is None and place in linked:
                added[str(place)] = state.last_row if bound.draft.stored is None else bound.draft.stored
        except AccessError:
            verb = "add" if stored is None else "change"
            raise AccessError(f"You may not {verb} {place} in this way, so nothing was saved.") from None
        except InputError as error:
            problems += [Problem((*row.path, *p.path), f"In {place}: {p.message}", p.data) for p in error.problems]
            rest.enter_context(rehearsal(ctx, dry_run=not ctx.work.dry_run))
    if problems:
        raise InputError("Nothing was saved.", problems=problems)
    if ctx.work.dry_run:  # The real run gives the new rows other ids.
        passing = {reference_to(row) for row in added.values() if row is not None}
        result.sample = map_texts(lambda text: None if text in passing else text, result.sample)
    return result


def _save_in_bulk(
    access: Access,
    result: BatchResult,
    taken: Sightings,
    problems: Sequence[Problem],
    max_problems: int,
    run: Sequence[tuple[int, BatchRow]],
) -> None:
    """Save and count all of these numbered rows, or raise ``NeedsView`` and leave ``result`` as it is."""
    is_too_long = run[-1][0] >= setting("MAX_LIST_LENGTH") and ChangeSet.of(access.ctx).proposes_all
    if is_too_long or len(problems) >= max_problems or any(row.problems for _, row in run):
        raise NeedsView
    # New rows go first, so that none takes a unique value that a later line gives up.
    firsts = {row.stored is not None: row.stored for _, row in run}
    saves = {is_stored: BulkSave(access, firsts[is_stored]) for is_stored in sorted(firsts)}
    if True in saves:
        saves[True].admit(row.stored for _, row in run)
    editors = {
        is_stored: BulkEditor(
            access, save.checks, (row.values for _, row in run if (row.stored is not None) == is_stored)
        )
        for is_stored, save in saves.items()
    }
    changing, unique = dict[int, RowChange](), {name for names in unique_sets(access.model) for name in names}
    for position, row in run:
        editor = editors[row.stored is not None]
        if (changes := editor.changes_of(row.stored, row.values)) or row.stored is None:
            changing[position] = RowChange(row.stored, changes)
        if not unique.isdisjoint(changes):
            try:
                _require_distinct(editor.bound(row.stored, changes), taken, position)
            except InputError:
                raise NeedsView from None
    places, sample = {position: row.place for position, row in run}, dict[int, dict[str, Any]]()
    for position, each in islice(changing.items(), SAMPLE_ROWS - len(result.sample)):
        sample[position] = _sample_entry(
            editors[each.stored is not None].bound(each.stored, each.changes), places[position]
        )
    with access.ctx.work.atomic():
        for is_stored, save in saves.items():
            own = {position: each for position, each in changing.items() if (each.stored is not None) == is_stored}
            for position, saved in zip(own, save.save(list(own.values())), strict=False):
                if position in sample:
                    sample[position]["ref"] = reference_to(saved)
    created = sum(each.stored is None for each in changing.values())
    result.created += created
    result.updated += len(changing) - created
    result.unchanged += len(run) - len(changing)
    result.sample += sample.values()


def _linked(ctx: Context, row: BatchRow, added: Mapping[str, Model | None]) -> dict[str, str]:
    """Return the references of the new rows that a row links to. A row that is only proposed has none."""
    references = {}
    for name, link in row.links.items():
        if (target := added.get(link.place)) is not None:
            references[name] = f"{link.type}:{id_of(target, target.pk)}"
        elif not ctx.work.dry_run:
            raise InputError(
                f"This leads to the new row of {link.place}, which has no id while it waits for approval. Import the "
                "rows that others lead to first.",
                path=name,
            )
        elif not Rehearsal.of(ctx).precedes_real_run and _UNCHECKED_LINKS not in ctx.hints:
            ctx.hints.append(_UNCHECKED_LINKS)
    return references


def _drafted(access: Access, stored: Model | None, values: Mapping[str, Any]) -> BoundDraft:
    """Return a draft of just these values. What a handle of the same row has pending is no part of a batch."""
    bound = BoundDraft.apart(access, stored)
    with checking(access.ctx):
        set_or_replace(bound, values)
    return bound


def _count(result: BatchResult, bound: BoundDraft, place: str) -> dict[str, Any] | None:
    """Count a row that changes, and return its entry in the sample if it gets one."""
    stored = bound.draft.stored
    if stored is None:
        result.created += 1
    else:
        result.updated += 1
    for name, keys in keys_dropped_by(bound).items():
        result.dropped_keys[name] = sorted({*result.dropped_keys.get(name, ()), *keys})
    if len(result.sample) >= SAMPLE_ROWS:
        return None
    result.sample.append(_sample_entry(bound, place))
    return result.sample[-1]


def _sample_entry(bound: BoundDraft, place: str) -> dict[str, Any]:
    stored = bound.draft.stored
    entry = {"ref": None if stored is None else reference_to(stored), "changes": drafted_changes(bound)}
    return {"place": place, **entry} if place else entry


def _read_again(access: Access, row: Model) -> Model | None:
    """Read a row again. An earlier row's hook, form, inline or trigger may have changed or deleted it."""
    for stored in with_keys(type(row)._base_manager.using(row._state.db), [row.pk]):
        twin = copy_of(row)
        vars(twin).update(columns_of(stored))
        twin._state.fields_cache = {}
        return access.policy.load(access.ctx, twin)
    return None


def _require_distinct(bound: BoundDraft, taken: Sightings, position: int) -> None:
    """Fail if an earlier row took a unique value. The form cannot tell, where that row is only proposed."""
    changed, readable = ValueChange.among(bound.draft.changes), bound.fields.readable
    for names in unique_sets(bound.fields.model):
        if changed.keys().isdisjoint(names) or not readable.keys() >= {*names}:
            continue
        values = [changed[n].new if n in changed else adapter_of(readable[n]).read(bound.draft.instance) for n in names]
        if None not in values and taken.first((names, values), position) != position:
            raise InputError(f"Each row needs its own {' and '.join(names)}.", path=names[0])
