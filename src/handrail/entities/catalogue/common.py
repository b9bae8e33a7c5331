"""The arguments and outputs that the ready-made tools share."""

from typing import Annotated, Any, NotRequired

from django.db.models import Model
from typing_extensions import TypedDict

from handrail.entities.display.draft_changes import keys_dropped_by
from handrail.entities.drafts.bound import BoundDraft
from handrail.entities.drafts.labels import label_of, pending_of
from handrail.entities.fields.rows import reference_to
from handrail.entities.history.receipts import receipt_of
from handrail.entities.policies.admin_requests import take_notices
from handrail.entities.policies.lookups import to_any_type
from handrail.entities.writes.change_set import ChangeSet
from handrail.tools import Context
from handrail.tools.schema.late_field import Field

READERS = to_any_type("view", "add")
WRITERS = to_any_type("change", "add")
Type = Annotated[str, Field(description="From entity_types.")]
PartPath = Annotated[str, Field(max_length=500, description='One part of a JSON value: "size.width", "tags.0".')]
DryRun = Annotated[bool, Field(description="Check and report, but change nothing.")]


class Summary(TypedDict):
    entity: Model
    ref: str | None
    label: str
    pending: list[str]
    dropped_keys: NotRequired[dict[str, list[str]]]


class Addresses(TypedDict, total=False):
    admin_url: str
    preview_url: str
    url: str


class Written(TypedDict):
    saved: bool
    change: str | None
    adjusted: NotRequired[dict[str, Any]]
    can_undo: NotRequired[bool]
    why_not: NotRequired[str]
    deleted: NotRequired[dict[str, int]]
    may_delete_more: NotRequired[bool]
    approval_url: NotRequired[str]
    notices: NotRequired[list[str]]


def written(ctx: Context, row: Model | None = None) -> Written:
    """Return the outcome of this call's writes. A tool that saves one row passes it."""
    receipt = receipt_of(ctx, row)
    outputs = Written(saved=receipt.saved, change=receipt.change)
    if receipt.saved:
        outputs["adjusted"], outputs["can_undo"] = dict(receipt.adjusted), receipt.can_undo
    if receipt.why_not:
        outputs["why_not"] = receipt.why_not
    if receipt.deleted:
        outputs["deleted"] = dict(receipt.deleted)
    if not receipt.saved and ChangeSet.of(ctx).may_delete_more:
        outputs["may_delete_more"] = True
    if receipt.approval_url:
        outputs["approval_url"] = receipt.approval_url
    if notices := take_notices(ctx):
        outputs["notices"] = notices
    return outputs


def summary(bound: BoundDraft) -> Summary:
    instance = bound.draft.instance
    outputs = Summary(
        entity=instance,
        ref=reference_to(instance),
        label=label_of(bound.ctx, instance),
        pending=pending_of(bound.ctx, bound.draft),
    )
    if dropped := keys_dropped_by(bound):
        outputs["dropped_keys"] = dropped
    return outputs
