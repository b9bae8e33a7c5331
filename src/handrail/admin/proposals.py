"""On these pages a person approves or rejects what an agent has proposed."""

import uuid
from contextlib import suppress
from dataclasses import replace
from typing import Any

from django import forms
from django.db.models import Q, QuerySet
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseRedirect
from django.urls import URLPattern
from django.utils.decorators import method_decorator
from django.utils.http import content_disposition_header
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _
from django.views.decorators.clickjacking import xframe_options_deny

from handrail.admin.pages import MAX_SCANNED, PAGE_SIZE, Records, caller, older, unix_line_ends
from handrail.db.querysets import in_chunks
from handrail.entities.approval.apply import approve, reject
from handrail.entities.approval.reviewing import drafts_of_writes, files_of, may_see, refusal, sections_of_proposal
from handrail.entities.display.diffs import RowDiff, render, section
from handrail.entities.drafts.formats import writes_in
from handrail.entities.drafts.tables import records, waiting
from handrail.entities.drafts.uploads import open_upload
from handrail.entities.policies.access import unless_broken
from handrail.entities.policies.exposures import exposures
from handrail.tools import Context
from handrail.tools.pipeline import categorise

STATES = {"waiting": _("Waiting"), "approved": _("Approved"), "rejected": _("Rejected"), "expired": _("Expired")}


class RejectionForm(forms.Form):
    """This form asks why a proposal is rejected."""

    reason = forms.CharField(
        max_length=2000,
        widget=forms.Textarea({"rows": 2}),
        error_messages={"required": _("Give a reason, so that the agent knows what to do instead.")},
    )

    def clean_reason(self) -> Any:
        return unix_line_ends(self.cleaned_data["reason"])


class ProposalAdmin(Records):
    """This lists proposals, and shows each for a decision."""

    def is_in_use(self) -> bool:
        return any(exposure.approval for exposure in exposures.values())

    def get_urls(self) -> list[URLPattern]:
        return [
            self.route("", self.list_view, "changelist"),
            self.route("<uuid:pk>/change/", self.review, "change"),
            self.route("<uuid:pk>/files/<int:position>/", self.download, "file"),
        ]

    def list_view(self, request: HttpRequest) -> HttpResponse:
        ctx, closed = Context(caller(request)), "closed" in request.GET
        proposals = records("Proposal").exclude(pk__in=waiting().values("pk")) if closed else waiting()
        candidates = _before(proposals, request.GET.get("before", "")).order_by("-at", "-pk")[: MAX_SCANNED + 1]
        rows: list[dict[str, Any]] = []
        scanned, last, before = 0, None, None
        with in_chunks(candidates, PAGE_SIZE) as chunks:
            for proposal in chunks:
                if len(rows) == PAGE_SIZE or scanned >= MAX_SCANNED:
                    before = last
                    break
                count = sum(len(write.ids) or 1 for write in writes_in(proposal))
                scanned, last = scanned + count, proposal.pk
                if first := _summary(ctx, proposal):
                    state = STATES[proposal.state]
                    rows.append({"record": proposal, "section": first, "others": count - 1, "state": state})
        self.warn_of_faults(request, ctx)
        title = gettext("Proposals")
        return self.page(request, "proposals", title=title, rows=rows, closed=closed, older=older(request, before))

    @method_decorator(xframe_options_deny)
    def review(self, request: HttpRequest, pk: uuid.UUID) -> HttpResponse:
        if _visible(request, pk) is None:
            raise Http404(gettext("There is no such proposal, or you may not see it."))
        decision, error = request.POST.get("decision"), None
        form = RejectionForm(request.POST if decision == "reject" else None)
        if decision == "approve" or form.is_valid():
            try:
                return self._decide(request, pk, None if decision == "approve" else form.cleaned_data["reason"])
            except Exception as raised:
                error = categorise(raised, "The decision").message
        # Read again: the decision may have waited for someone else's.
        ctx, proposal = Context(caller(request)), records("Proposal").get(pk=pk)
        return self.page(
            request,
            "proposal",
            title=gettext("Proposal by %s") % proposal.username,
            record=proposal,
            state=STATES[proposal.state],
            diff=render(sections_of_proposal(ctx, proposal)),
            cannot_approve=refusal(ctx, proposal),
            cannot_reject=refusal(ctx, proposal, approving=False),
            files=[name for _, name in files_of(ctx, proposal)],
            form=form,
            error=error,
        )

    def download(self, request: HttpRequest, pk: uuid.UUID, position: int) -> HttpResponse:
        proposal = _visible(request, pk)
        files = [] if proposal is None else files_of(Context(caller(request)), proposal)
        if position >= len(files):
            raise Http404(gettext("There is no such file, or you may not see it."))
        file = open_upload(proposal.user, *files[position])
        # Never shown in place: an agent chose these bytes, and this is the admin's origin.
        disposition = content_disposition_header(as_attachment=True, filename=str(file.name))
        return HttpResponse(file.read(), "application/octet-stream", headers={"Content-Disposition": str(disposition)})

    def _decide(self, request: HttpRequest, pk: uuid.UUID, reason: str | None) -> HttpResponse:
        if reason is None:
            approve(request, pk)
            self.message_user(request, gettext("Approved and saved."), "success")
        else:
            reject(request, pk, reason)
            self.message_user(request, gettext("Rejected. Nothing was saved."), "success")
        # The change itself may have taken its rows out of this person's sight, as a deletion does.
        return HttpResponseRedirect(self.url("changelist") if _visible(request, pk) is None else self.url("change", pk))


def _visible(request: HttpRequest, pk: uuid.UUID) -> Any:
    proposal = records("Proposal").filter(pk=pk).first()
    return proposal if proposal is not None and may_see(Context(caller(request)), proposal) else None


def _before(proposals: QuerySet[Any], cursor: str) -> QuerySet[Any]:
    with suppress(ValueError):
        for at, pk in records("Proposal").filter(pk=uuid.UUID(cursor)).values_list("at", "pk"):
            return proposals.filter(Q(at__lt=at) | Q(at=at, pk__lt=pk))
    return proposals


def _summary(ctx: Context, proposal: Any) -> RowDiff | None:
    """Return the diff of a proposal's first row, if the user may see the proposal. A policy that fails shows no row."""
    write = writes_in(proposal)[0]

    def first_row() -> RowDiff | None:
        found = drafts_of_writes(ctx, [replace(write, ids=write.ids[:1])])
        return section(found[0][0], write.verb, write.changes, write.note) if found else None

    model = exposures[write.type].model if write.type in exposures else type(proposal)
    if not unless_broken(ctx, model, lambda: may_see(ctx, proposal), False):
        return None
    hidden = RowDiff(write.verb, write.type, None, gettext("A row that is gone, or hidden from you"), [])
    return unless_broken(ctx, model, first_row, None) or hidden
