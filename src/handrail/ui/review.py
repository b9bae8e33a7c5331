"""The review App shows the diff of a draft or a proposal, as the admin does. Nothing here can approve."""

from typing import Annotated, Any, Literal, NotRequired

from django.db.models import Model
from typing_extensions import TypedDict

from handrail.entities.approval import reviewing, rights
from handrail.entities.approval.withdrawal import NO_SUCH_PROPOSAL, id_in, waiting_from
from handrail.entities.catalogue.common import READERS, WRITERS
from handrail.entities.display.diff_lines import render
from handrail.entities.display.diffs import section_of_draft
from handrail.entities.display.draft_changes import drafted_changes
from handrail.entities.drafts.bound import BoundDraft
from handrail.entities.drafts.formats import writes_in
from handrail.entities.drafts.labels import label_of
from handrail.entities.drafts.tables import records
from handrail.entities.fields.rows import reference_to
from handrail.entities.writes.proposals import approval_url
from handrail.mcp import APP_ONLY, App
from handrail.tools import Context, InputError, Result, tool
from handrail.tools.schema.late_field import Field
from handrail.ui.buttons import is_offered, is_version_of, version_of

SHOWN_ROWS = 20

APP = App(
    "ui://handrail/review",
    template="handrail/apps/review.html",
    title="Review",
    description="The changes in a draft or a proposal, word by word.",
    permission=READERS,
    calls=["review_refresh", "review_finish"],
)


class Review(TypedDict, total=False):
    state: str
    entity: Model
    ref: str | None
    label: str
    changes: list[dict[str, Any]]
    version: str
    can: list[str]
    waiting: list[str]
    approval_url: str
    rows: list[dict[str, Any]]
    more_rows: int
    decided_by: str
    reason: str
    html: str


class Finished(TypedDict):
    state: Literal["saved", "waiting", "discarded", "withdrawn", "changed"]
    ref: NotRequired[str | None]
    change: NotRequired[str | None]
    approval_url: NotRequired[str]


@tool(permission=READERS, operation="read", title="Review changes", meta=APP.tool_meta)
def entity_review(
    ctx: Context,
    entity: Model | None = None,
    proposal: Annotated[str | None, Field(description="An approval_url, or the id in it.")] = None,
) -> Result[Review]:
    """Show the user the changes in a handle's draft, to save or discard, or those in a proposal, with its link.

    Pass entity or proposal. state is draft or unchanged; or waiting, approved, rejected, withdrawn or expired.
    If the user sees the review, wait for their decision.
    """
    if (entity is None) == (not proposal):
        raise InputError("Pass either entity, the handle of a draft, or proposal, an approval_url.", path="entity")
    return _of_proposal(ctx, proposal or "") if entity is None else _of_draft(BoundDraft.of(ctx, entity))


@tool(permission=READERS, operation="read", meta=APP_ONLY)
def review_refresh(
    ctx: Context,
    entity: Model | None = None,
    proposal: str | None = None,
    as_output: Annotated[bool, Field(description="Send the HTML as an output, for a host that drops _meta.")] = False,
) -> Result[Review]:
    """Only for the review's page: the changes as they are now."""
    result: Result[Review] = entity_review(ctx, entity, proposal)
    return Result(result.outputs | {"html": (result.meta or {})["diff"]}) if as_output else result


@tool(permission=WRITERS, operation="write", meta=APP_ONLY)
def review_finish(
    ctx: Context,
    decision: Literal["save", "discard"],
    entity: Model | None = None,
    version: str = "",
    proposal: str | None = None,
) -> Finished:
    """Only for the review's page: save or discard a draft that is still as it was shown, or withdraw a proposal."""
    if entity is None:
        if decision == "save":
            raise InputError("Pass the handle of the draft to save.", path="entity")
        ctx.call("entity_discard", {"proposal": proposal})
        return Finished(state="withdrawn")
    if not is_version_of(bound := BoundDraft.of(ctx, entity), version):
        return Finished(state="changed")
    outputs = ctx.call(f"entity_{decision}", {"entity": entity}).outputs
    if decision == "discard":
        # To a person, changes that could still be approved are not dropped.
        for each in (proposals := waiting_from(ctx, bound.draft.handle)):
            ctx.call("entity_discard", {"proposal": str(each.pk)})
        return Finished(state="withdrawn" if proposals else "discarded")
    if "approval_url" in outputs:
        return Finished(state="waiting", approval_url=outputs["approval_url"])
    return Finished(state="saved", ref=outputs["ref"], change=outputs["change"])


TOOLS = (entity_review, review_refresh, review_finish)


def _may_finish(ctx: Context, verb: str) -> bool:
    return is_offered(ctx, review_finish.name) and is_offered(ctx, f"entity_{verb}")


def _of_draft(bound: BoundDraft) -> Result[Review]:
    draft = bound.draft
    is_new = draft.stored is None
    may_write = is_new or bound.access.can("change", draft.stored)
    review = Review(
        state="draft" if draft.changes or is_new else "unchanged",
        changes=drafted_changes(bound),
        version=version_of(bound),
        can=[verb for verb in ("save", "discard") if may_write and _may_finish(bound.ctx, verb)],
        entity=draft.instance,
        ref=reference_to(draft.instance),
        label=label_of(bound.ctx, draft.instance),
    )
    if proposals := waiting_from(bound.ctx, draft.handle):
        review["waiting"] = [approval_url(bound.ctx, each.pk, bound.access.type) for each in proposals]
    if review["state"] == "unchanged":
        message = "There are no unsaved changes. A reference carries none: pass the handle that has them."
        return Result(review, message=message, meta={"diff": ""})
    message = "Nothing is saved yet. If the user sees no review, tell them the changes and ask whether to save."
    return Result(review, message=message, meta={"diff": render([section_of_draft(bound)])})


def _of_proposal(ctx: Context, named: str) -> Result[Review]:
    proposal = records("Proposal").filter(pk=id_in(named)).first()
    if proposal is None or not rights.may_see(ctx, proposal):
        raise InputError(NO_SUCH_PROPOSAL, path="proposal")
    sections = reviewing.Review(ctx, proposal).sections
    shown = sorted(sections, key=lambda each: not each.stale)[:SHOWN_ROWS]
    review = Review(
        state=proposal.state,
        approval_url=approval_url(ctx, proposal.pk, writes_in(proposal)[0].type),
        rows=[
            {
                "verb": s.verb,
                "ref": s.ref,
                "label": s.label,
                "note": s.note,
                "changes": [line.entry for line in s.lines],
            }
            | ({"stale": list(s.stale)} if s.stale else {})
            for s in shown
        ],
        more_rows=len(sections) - len(shown),
        decided_by=proposal.decided_by,
        reason=proposal.reason,
        can=["withdraw"] if proposal.user_id == ctx.user.pk and _may_finish(ctx, "discard") else [],
    )
    waiting = "Nothing is saved until a person approves this at the approval_url. No tool can."
    if any(each.stale for each in shown):
        waiting = (
            "This cannot be approved: see stale in its rows. Withdraw it with entity_discard, and propose it again."
        )
    message = waiting if proposal.state == "waiting" else f"This proposal is {proposal.state}."
    return Result(review, message=message, meta={"diff": render(shown)})
