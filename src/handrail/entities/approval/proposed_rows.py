"""These functions find the rows of a proposal's writes, as one user sees them."""

from collections.abc import Sequence

from handrail.db.querysets import keyed, may_exclude_rows
from handrail.entities.drafts.bound import BoundDraft
from handrail.entities.drafts.formats import ProposedWrite
from handrail.entities.fields.rows import id_of, key_of
from handrail.entities.history.reading import drafts_of_rows
from handrail.entities.policies.access import Access, access_to
from handrail.entities.policies.exposures import exposures
from handrail.tools import Context


def access_for(ctx: Context, label: str) -> Access | None:
    return access_to(ctx, exposures[label].model) if label in exposures else None


def drafts_of_writes(
    ctx: Context, writes: Sequence[ProposedWrite], *, locked: bool = False
) -> list[list[BoundDraft]] | None:
    """Return the drafts of each write's rows, or ``None`` if this user may not see them all."""
    places = [(write.type, row_id) for write in writes for row_id in write.ids]
    found = drafts_of_rows(ctx, places, locked=locked)
    kinds = {(write.type, write.db, not write.ids): write for write in writes}.values()
    accesses = [access for write in kinds if (access := access_to_write(ctx, write))]
    if len(accesses) < len(kinds) or not found.keys() >= {*places}:
        return None
    by_type = {access.type: access for access in accesses}
    return [
        [found[write.type, key] for key in write.ids] or [BoundDraft.apart(by_type[write.type], None, write.changes)]
        for write in writes
    ]


def access_to_write(ctx: Context, write: ProposedWrite) -> Access | None:
    """Return the access to a write's type, unless it is in another database, or adds a row and the user may not."""
    access = access_for(ctx, write.type)
    return access if access and _is_same_database(access, write) and (write.ids or access.can("add")) else None


def _is_same_database(access: Access, write: ProposedWrite) -> bool:
    # A policy may give each user their own database, where the same id is another row.
    return write.db in (None, access.rows().db)


def gone_rows(ctx: Context, writes: Sequence[ProposedWrite]) -> set[tuple[str, str]]:
    """Return the type and id of each row that has left its table, among the types that the user may view."""
    gone = set()
    for label in {write.type for write in writes}:
        if (access := access_for(ctx, label)) and access.can("view"):
            own = [write for write in writes if write.type == label and _is_same_database(access, write)]
            ids, model = {row_id for write in own for row_id in write.ids}, access.model
            keys = [key for row_id in ids if (key := key_of(model, row_id)) is not None]
            rows = model._base_manager.using(access.rows().db).filter(keyed(model, keys))
            gone |= {
                (label, row_id) for row_id in ids - {id_of(model, key) for key in rows.values_list("pk", flat=True)}
            }
    return gone


def sees_every_row(ctx: Context, write: ProposedWrite) -> bool:
    """Return whether the user is known to see the whole table that a write goes to."""
    access = access_for(ctx, write.type)
    if access is None or not (access.can("view") and access.views_all and _is_same_database(access, write)):
        return False
    return not may_exclude_rows(access.rows().query)
