"""The review App shows the diff of a draft or a proposal, as the admin does. Nothing here can approve."""

import re
from typing import Annotated, Any, Literal, NotRequired

from django.db.models import Model
from pydantic import Field
from typing_extensions import TypedDict

from handrail.entities.approval.reviewing import may_see, sections_of_proposal
from handrail.entities.catalogue.common import READERS, WRITERS
from handrail.entities.display.diffs import drafted_changes, render, section_of_draft
from handrail.entities.drafts.bound import BoundDraft
from handrail.entities.drafts.formats import writes_in
from handrail.entities.drafts.labels import label_of
from handrail.entities.drafts.tables import records
from handrail.entities.fields.rows import reference_to
from handrail.entities.writes.proposals import approval_url
from handrail.mcp import APP_ONLY, App
from handrail.tools import Context, InputError, Result, tool
from handrail.ui.buttons import is_offered, is_version_of, version_of

SHOWN_ROWS = 20
_ID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)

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
    approval_url: str
    rows: list[dict[str, Any]]
    more_rows: int
    decided_by: str
    reason: str
    html: str


class Finished(TypedDict):
    state: Literal["saved", "waiting", "discarded", "changed"]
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

    Pass entity or proposal. state is "draft" or "unchanged"; or "waiting", "approved", "rejected" or "expired".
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
def review_finish(ctx: Context, entity: Model, version: str, decision: Literal["save", "discard"]) -> Finished:
    """Only for the review's page: save or discard a draft, unless it has changed since it was shown."""
    if not is_version_of(BoundDraft.of(ctx, entity), version):
        return Finished(state="changed")
    outputs = ctx.call(f"entity_{decision}", {"entity": entity}).outputs
    if decision == "discard":
        return Finished(state="discarded")
    if "approval_url" in outputs:
        return Finished(state="waiting", approval_url=outputs["approval_url"])
    return Finished(state="saved", ref=outputs["ref"], change=outputs["change"])


TOOLS = (entity_review, review_refresh, review_finish)


def _of_draft(bound: BoundDraft) -> Result[Review]:
    draft = bound.draft
    is_new = draft.stored is None
    may_write = is_offered(bound.ctx, review_finish.name) and (is_new or bound.access.can("change", draft.stored))
    review = Review(
        state="draft" if draft.changes or is_new else "unchanged",
        changes=drafted_changes(bound),
        version=version_of(bound),
        can=[verb for verb in ("save", "discard") if may_write and is_offered(bound.ctx, f"entity_{verb}")],
        entity=draft.instance,
        ref=reference_to(draft.instance),
        label=label_of(bound.ctx, draft.instance),
    )
    if review["state"] == "unchanged":
        message = "There are no unsaved changes. A reference carries none: pass the handle that has them."
        return Result(review, message=message, meta={"diff": ""})
    message = "Nothing is saved yet. If the user sees no review, tell them the changes and ask whether to save."
    return Result(review, message=message, meta={"diff": render([section_of_draft(bound)])})


def _of_proposal(ctx: Context, named: str) -> Result[Review]:
    found = _ID.search(named)
    proposal = records("Proposal").filter(pk=found[0]).first() if found else None
    if proposal is None or not may_see(ctx, proposal):
        raise InputError(
            "There is no such proposal, or you may not see it. Pass the approval_url that a save gave.", path="proposal"
        )
    sections = sections_of_proposal(ctx, proposal)
    shown = sections[:SHOWN_ROWS]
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
            for s in shown
        ],
        more_rows=len(sections) - len(shown),
        decided_by=proposal.decided_by,
        reason=proposal.reason,
    )
    waiting = "Nothing is saved until a person approves this at the approval_url. No tool can."
    message = waiting if proposal.state == "waiting" else f"This proposal is {proposal.state}."
    return Result(review, message=message, meta={"diff": render(shown)})
