"""A change set records what one call has written or proposed."""

import uuid
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal

from django.db.models import Model
from django.utils import timezone

from handrail.db.mysql import check_fit
from handrail.db.updates import insert_each
from handrail.entities.drafts.formats import EditData, ProposedWrite, edit_columns
from handrail.entities.drafts.labels import label_of
from handrail.entities.drafts.tables import digest, table
from handrail.entities.fields.rows import id_of, type_of
from handrail.handles.expiry import sweep
from handrail.tools import Context


@dataclass(frozen=True, slots=True)
class Receipt:
    """The outcome of a write. With an ``approval_url``, nothing is saved until a person approves."""

    saved: bool
    change: str | None = None
    approval_url: str | None = None
    adjusted: Mapping[str, Any] = field(default_factory=dict)
    """The stored value of each field that the site's code stored otherwise than it was sent."""
    can_undo: bool = False
    """Whether this user could undo ``change`` now."""
    why_not: str = ""
    """Why a saved change cannot be undone."""
    deleted: Mapping[str, int] = field(default_factory=dict)
    """How many rows of each model and link table were deleted."""


class ChangeSet:
    """The writes of a call and of those inside it, which form one change or one proposal."""

    def __init__(self, ctx: Context) -> None:
        while ctx.parent is not None:
            ctx = ctx.parent
        self.id = uuid.uuid4()
        self.edits: list[Any] = []
        """The history entries that the call has written, oldest first. One that needs no check is ``None``."""
        self.last_row: Model | None = None
        """The row of the last edit as the user sees it, if its save has read it so."""
        self.adjusted: dict[str, dict[str, Any]] = {}
        """``Receipt.adjusted`` for each saved row, by its reference."""
        self.deleted: Counter[str] = Counter()
        self.may_delete_more = False
        """Whether the site's own code has a part in one of the call's deletes."""
        self.undo_check = 0, ""
        """How many of the edits a receipt has looked at, and why they cannot be undone."""
        self.approver = ""
        """The approver's name, while a proposal is applied."""
        self.proposed: dict[object, ProposedWrite] = {}
        self.setters: dict[tuple[str, ...], object] = {}
        """For each field that the proposal sets, the key of the write that sets it."""
        self.approval_url: str | None = None
        self.proposes_all = False
        self.can_restart = False
        caller = ctx.caller
        self.attribution: dict[str, Any] = {
            "user_id": ctx.user.pk,
            "username": ctx.user.get_username()[:255],
            "invoker": caller.invoker.id[:64],
            "credential": caller.credential[:255],
            "connection": caller.connection[:255],
            # A client names itself, so this may hold anything.
            "client": "".join(filter(str.isprintable, caller.client_name[:255])),
            "tool": ctx.tool.name if ctx.tool else "",
            "undoes": None,
            "at": timezone.now(),
        }

    @staticmethod
    def of(ctx: Context) -> "ChangeSet":
        return ctx.work.once(ChangeSet, lambda: ChangeSet(ctx))

    @property
    def written(self) -> int:
        return len(self.edits)

    @contextmanager
    def undoing(self, change: object) -> Iterator[None]:
        """Mark the block's writes as the undo of this change."""
        self.attribution["undoes"] = change
        try:
            yield
        finally:
            self.attribution["undoes"] = None

    def keep_last_row(self, ctx: Context, row: Model | None) -> None:
        self.last_row = row
        ctx.work.on_rollback(lambda: setattr(self, "last_row", None))

    def receipt(self) -> Receipt:
        """Return the call's outcome so far."""
        if self.proposed:
            return Receipt(saved=False, approval_url=self.approval_url)
        return Receipt(saved=bool(self.written), change=str(self.id) if self.written else None)


@dataclass(frozen=True, slots=True)
class Write:
    """A write to one row, as a site's ``approval`` callable is given it."""

    verb: Literal["add", "change", "delete", "action"]
    model: type[Model]
    row: Model | None
    """The stored row, or ``None`` for a new one."""
    values: Mapping[str, Any] = field(default_factory=dict)
    """The new value of each changed field."""
    action: str = ""


def note(ctx: Context, row: Model, verb: str, *, label: str = "", irreversible: str = "", **data: Any) -> None:
    """Add an edit of ``row`` to this call's change."""
    store_edits(ctx, [edit_of(ctx, row, verb, label or label_of(ctx, row), irreversible=irreversible, **data)])


def edit_of(ctx: Context, row: Model, verb: str, label: str, *, irreversible: str = "", **data: Any) -> dict[str, Any]:
    """Return the columns of an edit of ``row`` in this call's change."""
    change_set = ChangeSet.of(ctx)
    return dict(
        **change_set.attribution,
        change=change_set.id,
        approver=change_set.approver,
        type=type_of(row),
        row_id=id_of(row, row.pk),
        row_digest=digest(row),
        verb=verb,
        irreversible=irreversible[:255],
        **edit_columns(type(row), EditData(db=row._state.db, label=label, **data)),
    )


def store_edits(
    ctx: Context, edits: Sequence[dict[str, Any]], *, undo_alike: bool = False, can_undo: bool = False
) -> None:
    """Add edits to this call's change.

    ``undo_alike`` says that all of them can be undone if the last one can, and ``can_undo`` that this one can too.
    """
    change_set, rows = ChangeSet.of(ctx), table("Edit")
    change_set.last_row = None
    check_fit(rows.db, (value for edit in edits for value in edit.values()))
    earlier = change_set.written
    # Django builds an instance faster from a value for each column, in order.
    defaults = {each.attname: each.get_default() for each in rows.model._meta.concrete_fields}
    stored = insert_each(rows, [rows.model(*(defaults | edit).values()) for edit in edits])
    # An edit that is still to be checked may be of the same row, and its check has to know of this later one.
    last = None if can_undo and change_set.undo_check[0] == change_set.written else stored[-1]
    change_set.edits += [*[None] * (len(stored) - 1), last] if undo_alike else stored
    ctx.work.on_rollback(partial(change_set.edits.__delitem__, slice(earlier, None)))
    if not earlier:
        sweep()
