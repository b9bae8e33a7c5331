"""Applying a proposal of many plain saves with a few statements."""

import uuid
from collections.abc import Sequence
from itertools import groupby
from operator import attrgetter
from typing import Any

from django.db.models import Model

from handrail.db.querysets import lock
from handrail.entities.approval.tenants import Limits, require_within
from handrail.entities.drafts.formats import ProposedWrite
from handrail.entities.fields.rows import key_of
from handrail.entities.forms.columns import NeedsView, RowChange
from handrail.entities.policies.access import Access
from handrail.entities.policies.lookups import access_for
from handrail.entities.writes.bulk_runs import all_in_bulk, left_over
from handrail.entities.writes.bulk_saves import BulkSave, may_save_in_bulk
from handrail.entities.writes.change_set import ChangeSet
from handrail.entities.writes.progress import with_progress
from handrail.tools import Context


class BulkApproval:
    """Applies saves of one type, each of its own row, as a bulk edit or an import proposes them. See ``BulkSave``."""

    def __init__(self, access: Access, keys: dict[str, Any], limits: Limits) -> None:
        self.access, self.ctx, self.keys, self.limits = access, access.ctx, keys, limits

    @classmethod
    def of(cls, ctx: Context, writes: Sequence[ProposedWrite], limits: Limits) -> "BulkApproval | None":
        """Return one for these writes, if they are of that kind and it is worth trying."""
        if len(writes) < 2 or ctx.work.dry_run or len({(w.type, w.db, w.undoes) for w in writes}) > 1:
            return None
        if any(w.verb not in ("add", "change") or w.handle or w.follows or w.restores or w.defaults for w in writes):
            return None
        if (access := access_for(ctx, writes[0].type)) is None or writes[0].db not in (None, access.rows().db):
            return None
        ids = [row_id for write in writes for row_id in write.ids]
        keys = {row_id: key_of(access.model, row_id) for row_id in ids}
        if len({*keys.values()} - {None}) < len(ids):
            return None
        kinds: list[Model | None] = [None] if len(ids) < len(writes) else []
        kinds += access.fetch([keys[ids[0]]]).values() if ids else ()
        return cls(access, keys, limits) if all(may_save_in_bulk(access, row) for row in kinds) else None

    def apply_all(self, writes: Sequence[ProposedWrite]) -> bool:
        """Apply every write, without a rehearsal. If any is in doubt, apply none and return false."""

        def apply() -> bool:
            lock(self.ctx.work, self.access.model, self.access.rows().db, self.keys.values())
            return not list(left_over(self.ctx, with_progress(self.ctx, writes, len(writes)), self.apply))

        return all_in_bulk(self.ctx, apply, lambda: False)

    def apply(self, run: Sequence[ProposedWrite]) -> None:
        """Apply a run of writes whose rows are locked, or raise ``NeedsView``."""
        ctx, access, keys = self.ctx, self.access, self.keys
        wanted = [keys[row_id] for write in run for row_id in write.ids]
        if not all(write.changes for write in run) or len(found := access.fetch(wanted)) < len(wanted):
            raise NeedsView
        with ctx.work.atomic(), ChangeSet.of(ctx).undoing(run[0].undoes and uuid.UUID(run[0].undoes)):
            for verb, alike in groupby(run, attrgetter("verb")):
                rows = [RowChange(found[keys[each.ids[0]]] if each.ids else None, each.changes) for each in alike]
                if (saved := BulkSave(access, rows[0].stored).save(rows)) and verb == "add":
                    require_within(self.limits, access, saved)
