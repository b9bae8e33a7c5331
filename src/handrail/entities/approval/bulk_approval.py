"""Applying a proposal of many plain saves with a few statements."""

import uuid
from collections.abc import Sequence
from itertools import groupby

from handrail.entities.approval.tenants import Limits, require_within
from handrail.entities.drafts.bound import BoundDraft
from handrail.entities.drafts.formats import ProposedWrite
from handrail.entities.forms.columns import NeedsView, RowChange
from handrail.entities.writes.bulk_saves import BulkSave, may_save_in_bulk
from handrail.entities.writes.change_set import ChangeSet


def may_apply_in_bulk(writes: Sequence[ProposedWrite], rows: Sequence[Sequence[BoundDraft]]) -> bool:
    """Return whether the writes are saves of one type, each of its own row, as a bulk edit or an import proposes them.

    The ``rows`` that were read beforehand then stay current, unless the site's code has a part in a save.
    """
    ids = [row_id for write in writes for row_id in write.ids]
    if len(writes) < 2 or len({*ids}) < len(ids) or len({(write.type, write.undoes) for write in writes}) > 1:
        return False
    if any(w.verb not in ("add", "change") or w.handle or w.follows or w.restores or w.defaults for w in writes):
        return False
    kinds = {own[0].draft.stored is None: own[0] for own in rows}
    return all(may_save_in_bulk(bound.access, bound.draft.stored) for bound in kinds.values())


def apply_in_bulk(run: Sequence[tuple[ProposedWrite, BoundDraft]], limits: Limits) -> None:
    """Save these writes to their rows. See ``BulkSave``."""
    write, first = run[0]
    ctx, access = first.ctx, first.access
    if not all(each.changes for each, _ in run):
        raise NeedsView
    with ctx.work.atomic(), ChangeSet.of(ctx).undoing(write.undoes and uuid.UUID(write.undoes)):
        for verb, alike in groupby(run, lambda pair: pair[0].verb):
            rows = [RowChange(bound.draft.stored, each.changes) for each, bound in alike]
            if (saved := BulkSave(access, rows[0].stored).save(rows)) and verb == "add":
                require_within(limits, access, saved)
