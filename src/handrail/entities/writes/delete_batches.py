"""Deleting rows of one type as one change or one proposal: all of them, or none."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import Any, NamedTuple

from django.db.models import Model

from handrail.entities.drafts.bound import BoundDraft
from handrail.entities.fields.rows import reference_to, type_of
from handrail.entities.writes.cascades import Cascade
from handrail.entities.writes.change_set import ChangeSet
from handrail.entities.writes.delete import cascade, counted, delete
from handrail.entities.writes.deletions import Deletion
from handrail.entities.writes.gate import together
from handrail.entities.writes.progress import with_progress
from handrail.entities.writes.rehearsals import checked_first, rehearsal
from handrail.tools import AccessError, Context, InputError, Problem

SHOWN_FAILURES = 5


class Deleted(NamedTuple):
    """The outcome of ``delete_batch``. Each list has a count and a few labels for each type."""

    preview: list[dict[str, Any]]
    """What the admin's confirmation pages list."""
    gone: list[dict[str, Any]]
    """What was really deleted."""
    may_take_more: bool
    """Whether the site's own code has a part in the delete."""


def delete_batch(ctx: Context, rows: Sequence[BoundDraft], *, dry_run: bool, name_rows: bool) -> Deleted:
    """Delete locked rows, each as the admin's delete page would. With ``name_rows``, an error says which it is of."""
    checked = _checked(rows, name_rows)
    going: dict[type[Model], dict[Model, None]] = defaultdict(dict)
    for _, found in checked:
        for model, group in found.deleted.items():
            going[model] |= dict.fromkeys(group)
    preview = counted(ctx, {model: list(group) for model, group in going.items()})
    # A row goes before any that it depends on, so that each is deleted by its own view and the site's own code.
    # Where no foreign key shows that, as in a django-treebeard tree, the later row is more likely the dependent one.
    later_first = checked[::-1]
    ordered = sorted(later_first, key=lambda pair: sum(map(len, pair[1].deleted.values())))
    run = partial(_delete_each, ctx, ordered, name_rows)
    with rehearsal(ctx, dry_run=dry_run):
        deletions = together(ctx, partial(checked_first, ctx, run)) if len(rows) > 1 else run()
    gone = _with_counts(list(going), preview, sum((deletion.counts for deletion in deletions), Counter()))
    return Deleted(preview, gone, any(deletion.may_take_more for deletion in deletions))


def _checked(rows: Sequence[BoundDraft], name_rows: bool) -> list[tuple[BoundDraft, Cascade]]:
    """Return each row with its cascade, or report the rows that cannot be deleted."""
    checked, problems = [], list[Problem]()
    for bound in rows:
        if bound.ctx.client.has_time and len(rows) > 1:
            bound.ctx.client.progress(0, len(rows))
        try:
            with _naming(bound) if name_rows else nullcontext():
                checked.append((bound, cascade(bound)))
        except InputError as error:
            if not name_rows:
                raise
            problems += error.problems
            if len(problems) >= SHOWN_FAILURES:
                break
    if problems:
        raise InputError("Nothing was deleted.", problems=problems)
    return checked


def _delete_each(ctx: Context, checked: Sequence[tuple[BoundDraft, Cascade]], name_rows: bool) -> list[Deletion]:
    deletions: list[Deletion] = []
    for first, found in with_progress(ctx, checked, len(checked)):
        with _naming(first) if name_rows else nullcontext():
            if not deletions or ctx.work.dry_run or ChangeSet.of(ctx).proposed:
                deletions.append(delete(first, found))
            # An earlier delete may have taken this row, or changed what goes with it.
            elif row := first.access.fetch([first.draft.key]).get(first.draft.key):
                bound = BoundDraft.apart(first.access, row)
                deletions.append(delete(bound, cascade(bound)))
    return deletions


@contextmanager
def _naming(bound: BoundDraft) -> Iterator[None]:
    """Say in the block's error which row it is about."""
    ref = reference_to(bound.draft.instance)
    try:
        yield
    except AccessError as error:
        raise AccessError(f"Nothing was deleted. In {ref}: {error.message}") from None
    except InputError as error:
        raise InputError(problems=[Problem((), f"In {ref}: {p.message}", p.data) for p in error.problems]) from None


def _with_counts(models: list[type[Model]], preview: list[dict[str, Any]], counts: Counter[str]) -> list[Any]:
    """Return a preview's entries with the real counts, and then an entry for each other type that lost rows."""
    entries = [
        entry | {"count": counts.pop(type_of(model._meta.concrete_model or model), 0)}
        for model, entry in zip(models, preview, strict=True)
    ]
    entries += [{"type": label, "count": count, "labels": []} for label, count in counts.items()]
    return [entry for entry in entries if entry["count"]]
