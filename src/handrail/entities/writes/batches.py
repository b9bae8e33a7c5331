"""Saving many rows of one type as one change or one proposal: all of them, or none."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from django.db.models import Model

from handrail.db.querysets import with_keys
from handrail.entities.display.diffs import drafted_changes, keys_dropped_by
from handrail.entities.drafts.bound import BoundDraft
from handrail.entities.drafts.changes import ValueChange
from handrail.entities.fields.base import adapter_of
from handrail.entities.fields.rows import columns_of, copy_of, reference_to
from handrail.entities.forms.replacing import set_or_replace
from handrail.entities.policies.access import Access
from handrail.entities.writes.gate import checking, together
from handrail.entities.writes.rehearsals import checked_first, followed, rehearsal
from handrail.entities.writes.save import save_draft
from handrail.exceptions import Path
from handrail.tools import AccessError, InputError, Problem

SAMPLE_ROWS = 3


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


def save_batch(access: Access, rows: Sequence[BatchRow], *, dry_run: bool, max_problems: int) -> BatchResult:
    """Save every row, or propose that. If any row is wrong, save none and report up to about ``max_problems``."""
    ctx, several = access.ctx, len(rows) > 1
    save = partial(_save_each, access, rows, max_problems)
    with rehearsal(ctx, dry_run=dry_run), followed(ctx, several):
        return together(ctx, partial(checked_first, ctx, save) if several else save)


def _save_each(access: Access, rows: Sequence[BatchRow], max_problems: int) -> BatchResult:
    ctx, result, problems, taken = access.ctx, BatchResult(), list[Problem](), set[Any]()
    for position, row in enumerate(rows):
        if len(problems) >= max_problems:
            left = len(rows) - position
            raise InputError(f"Nothing was saved. The last {left} of the rows were not checked.", problems=problems)
        stored, hooks_ran = row.stored, bool(result.created or result.updated) and not ctx.work.dry_run
        if stored is not None and hooks_ran and (stored := _read_again(access, stored)) is None:
            continue
        place = row.place or (reference_to(stored) if stored is not None else f"row {position + 1}")
        try:
            if row.problems:
                raise InputError(problems=row.problems)
            bound = _drafted(access, stored, row.values)
            if stored is not None and not bound.draft.changes:
                result.unchanged += 1
                continue
            _require_distinct(bound, taken)
            entry = _count(result, bound, row.place)
            # After a failure the other rows are only checked, to report more than the first.
            with rehearsal(ctx, dry_run=bool(problems) and not ctx.work.dry_run):
                if save_draft(bound).saved and entry and bound.draft.stored is not None:
                    entry["ref"] = reference_to(bound.draft.stored)  # A new row has had none until now.
        except AccessError:
            verb = "add" if stored is None else "change"
            raise AccessError(f"You may not {verb} {place} in this way, so nothing was saved.") from None
        except InputError as error:
            problems += [Problem((*row.path, *p.path), f"In {place}: {p.message}", p.data) for p in error.problems]
    if problems:
        raise InputError("Nothing was saved.", problems=problems)
    return result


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
    entry = {"ref": None if stored is None else reference_to(stored), "changes": drafted_changes(bound)}
    result.sample.append({"place": place, **entry} if place else entry)
    return result.sample[-1]


def _read_again(access: Access, row: Model) -> Model | None:
    """Read a row again. The hooks of an earlier row may have changed or deleted it."""
    for stored in with_keys(type(row)._base_manager.using(row._state.db), [row.pk]):
        twin = copy_of(row)
        vars(twin).update(columns_of(stored))
        twin._state.fields_cache = {}
        return access.policy.load(access.ctx, twin)
    return None


def _require_distinct(bound: BoundDraft, taken: set[Any]) -> None:
    """Fail if an earlier row took a unique value. The form cannot tell, where that row is only proposed."""
    changed, readable = ValueChange.among(bound.draft.changes), bound.fields.readable
    for names in _unique_sets(bound.access.model):
        if changed.keys().isdisjoint(names) or not readable.keys() >= {*names}:
            continue
        values = [adapter_of(readable[name]).read(bound.draft.instance) for name in names]
        if None not in values:
            if (names, repr(values)) in taken:
                raise InputError(f"Each row needs its own {' and '.join(names)}.", path=names[0])
            taken.add((names, repr(values)))


def _unique_sets(model: type[Model]) -> list[tuple[str, ...]]:
    """Return the names of each set of fields in which no two rows may agree."""
    return sorted(
        {
            *((column.name,) for column in model._meta.concrete_fields if column.unique),
            *map(tuple, model._meta.unique_together),
            *(tuple(constraint.fields) for constraint in model._meta.total_unique_constraints),
        }
    )
