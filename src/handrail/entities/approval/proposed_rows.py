"""These functions find the rows of a proposal's writes, as one user sees them."""

from collections.abc import Sequence

from handrail.entities.drafts.bound import BoundDraft
from handrail.entities.drafts.formats import ProposedWrite
from handrail.entities.fields.rows import ids_among
from handrail.entities.history.reading import drafts_of_rows
from handrail.entities.policies.access import Access
from handrail.entities.policies.lookups import access_for
from handrail.tools import Context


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
            ids = {row_id for write in own for row_id in write.ids}
            there = ids_among(access.model._base_manager.using(access.rows().db), ids)
            gone |= {(label, row_id) for row_id in ids - there}
    return gone


def sees_every_row(ctx: Context, write: ProposedWrite) -> bool:
    """Return whether the user is known to see the whole table that a write goes to."""
    access = access_for(ctx, write.type)
    return access is not None and access.sees_whole_table() and _is_same_database(access, write)
