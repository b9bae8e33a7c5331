"""On these pages a person approves or rejects what agents have proposed. They know no ``ModelAdmin``."""

import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from django import forms
from django.contrib import messages
from django.contrib.messages.storage.base import Message
from django.core.paginator import Paginator
from django.db import OperationalError, transaction
from django.db.models import Model
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseRedirect
from django.template.loader import render_to_string
from django.utils.decorators import method_decorator
from django.utils.html import format_html
from django.utils.http import content_disposition_header
from django.utils.translation import gettext, ngettext
from django.utils.translation import gettext_lazy as _
from django.views.decorators.clickjacking import xframe_options_deny

from handrail.db.transactions import UnitOfWork
from handrail.entities.approval import jobs, queue, summaries
from handrail.entities.approval.decisions import approve, reject
from handrail.entities.approval.refusals import foreseen_refusals
from handrail.entities.approval.reviewing import Review
from handrail.entities.approval.rights import may_see
from handrail.entities.approval.withdrawal import withdraw
from handrail.entities.display.diff_lines import RowDiff, render, with_pictures
from handrail.entities.drafts.tables import records
from handrail.entities.drafts.uploads import open_upload
from handrail.entities.fields.scalars import with_plain_line_ends
from handrail.entities.policies.faults import faults_of
from handrail.jobs.backend import has_workers
from handrail.jobs.display import shown
from handrail.jobs.store import OPEN
from handrail.notes import Slot
from handrail.tools import Context, InputError
from handrail.tools.pipeline import categorise

FEW_ROWS = 5
"""A proposal with no more rows is shown whole, even in the list. A larger one gets a summary and a table."""
TABLE_ROWS = 25
ORDER_SECONDS = 3600
STATES = {
    "waiting": _("Waiting"),
    "approved": _("Approved"),
    "rejected": _("Rejected"),
    "withdrawn": _("Withdrawn"),
    "expired": _("Expired"),
}
DECISIONS = {
    "approve": ("approved", _("Approved and saved.")),
    "reject": ("rejected", _("Rejected. Nothing was saved.")),
    "withdraw": ("withdrawn", _("Withdrawn. Nothing was saved.")),
}
"""The status that each decision leads to, and what the person is then told."""


class DecisionForm(forms.Form):
    """This form holds a decision, and the reason for a rejection."""

    decision = forms.ChoiceField(choices=[(name, name) for name in DECISIONS])
    reason = forms.CharField(max_length=2000, required=False, widget=forms.Textarea({"rows": 2}))

    def clean_reason(self) -> Any:
        if self.cleaned_data.get("decision") == "reject" and not self.cleaned_data["reason"]:
            raise forms.ValidationError(gettext("Give a reason, so that the agent knows what to do instead."))
        return with_plain_line_ends(self.cleaned_data["reason"])


class ProposalViews:
    """The views of proposals. A subclass mounts them in an admin, behind its login, and supplies these four methods."""

    url: Callable[..., str]
    """Gives the address of ``changelist``, of ``change`` with a proposal's id, or of ``file`` with a position too."""
    history_url: Callable[[uuid.UUID], str]
    """Gives the address of a change in the history."""
    page: Callable[..., HttpResponse]
    """Renders ``handrail/admin/<template>.html``, given the request, the template and its context."""
    context: Callable[[HttpRequest], Context]
    """Gives a new ``Context`` of the signed-in user."""

    @method_decorator(xframe_options_deny)
    def list_view(self, request: HttpRequest) -> HttpResponse:
        form, chosen = DecisionForm(request.POST or None), request.POST.getlist("proposal")[: queue.PAGE_SIZE]
        if request.method == "POST" and not chosen:
            _say(request, messages.WARNING, gettext("Select the proposals to decide on first."))
            return HttpResponseRedirect(request.get_full_path())
        if form.is_valid():
            self._decide_several(request, chosen, form)
            return HttpResponseRedirect(request.get_full_path())
        ctx, closed = self.context(request), "closed" in request.GET
        proposals, before = queue.visible(ctx, closed=closed, before=request.GET.get("before", ""))
        rows = [queue.unless_failing(ctx, each, partial(self._entry, ctx, each), None) for each in proposals]
        if faults_of(ctx):
            text = gettext("Some entries may be missing, because the site's code failed. The error is in its log.")
            _say(request, messages.WARNING, text)
        return self.page(
            request,
            "proposals",
            title=gettext("Proposals"),
            rows=[row for row in rows if row],
            can_decide=any(row and row["can_decide"] for row in rows),
            closed=closed,
            older=before and f"?{'closed&' if closed else ''}before={before}",
            form=form,
            chosen=chosen,
        )

    def _entry(self, ctx: Context, proposal: Any) -> dict[str, Any]:
        review = Review(ctx, proposal, limit=FEW_ROWS)
        return {
            "record": proposal,
            "state": STATES[proposal.state],
            "url": self.url("change", proposal.pk),
            "steps": summaries.steps_of(review.writes),
            "sections": with_pictures(review.sections),
            "others": review.rows_left_out,
            "cannot_approve": proposal.state == "waiting" and review.obstacle,
            # Nobody approves from the list what it does not show.
            "can_decide": not review.rows_left_out and not review.cannot_reject,
        }

    @method_decorator(xframe_options_deny)
    def review(self, request: HttpRequest, pk: uuid.UUID) -> HttpResponse:
        form, error = DecisionForm(request.POST or None), None
        if form.is_valid() and not (error := self._decide(request, pk, form)):
            if (decided := records("Proposal").get(pk=pk)).state == "waiting":
                return HttpResponseRedirect(request.get_full_path())  # A job is approving it.
            return self._go_on(request, decided, DECISIONS[form.cleaned_data["decision"]][1])
        job = jobs.job_of(pk) if has_workers() else None
        if job and job.status in OPEN and job.user_id == request.user.pk and not error:
            # This page reloads itself, so it leaves out the rows, which take long to read.
            return self.page(request, "job", title=job.title, job=shown(job))
        # Read only now: the decision may have waited for someone else's.
        ctx = self.context(request)
        review = Review(ctx, proposal := _visible(ctx, pk))
        rows = self._later_page(request, review) if request.method == "GET" else None
        if rows is None:
            is_large = len(review.sections) > FEW_ROWS
            rows = self._table(request, review) if is_large else {"diff": render(review.sections)}
        files = () if "is_later_page" in rows else review.files
        following = queue.next_after(ctx, proposal)
        return self.page(
            request,
            "proposal",
            title=gettext("Proposal by %s") % proposal.username,
            record=proposal,
            review=review,
            refusals=() if error else foreseen_refusals(review),
            state=STATES[proposal.state],
            change_url=proposal.change and self.history_url(proposal.change),
            undoes_url=proposal.undoes and self.history_url(proposal.undoes),
            next_url=following and f"{self.url('change', following.pk)}?queue",
            files=[(name, self.url("file", pk, position)) for position, (_, name) in enumerate(files)],
            form=form,
            error=error or _failure_of(job, request, proposal),
            **rows,
        )

    def _table(self, request: HttpRequest, review: Review) -> dict[str, Any]:
        rows = summaries.unusual_first(review.sections)
        page = Paginator(rows, TABLE_ROWS).get_page(request.GET.get("page"))
        if page.has_other_pages() and review.is_of_plain_saves:
            positions = {id(each): position for position, each in enumerate(review.sections)}
            # A long write may hold SQLite's lock. The further pages then work the order out themselves.
            with suppress(OperationalError), transaction.atomic((slot := _order_of(review)).database):
                slot.write([(positions[id(each)], remarks) for each, remarks in rows], ORDER_SECONDS)
        return {
            "steps": summaries.steps_of(review.writes),
            "fields": summaries.fields_of(review.sections),
            "consequences": summaries.consequences_of(review.sections),
            "unusual": sum(bool(remarks) for _, remarks in rows),
            **_page_of_table(page, [each for each, _ in page]),
        }

    def _later_page(self, request: HttpRequest, review: Review) -> dict[str, Any] | None:
        """Return a further page of the table, in the order that the first page found. Only its own rows are read."""
        if "page" not in request.GET or (order := _order_of(review).read()) is None:
            return None
        if (page := Paginator(order, TABLE_ROWS).get_page(request.GET["page"])).number == 1:
            return None
        review.keep_to([position for position, _ in page])
        return {
            "is_later_page": True,
            "steps": summaries.steps_of(review.writes),
            **_page_of_table(page, review.sections),
        }

    def download(self, request: HttpRequest, pk: uuid.UUID, position: int) -> HttpResponse:
        ctx = self.context(request)
        files = Review(ctx, proposal := _visible(ctx, pk)).files
        if position >= len(files):
            raise Http404(gettext("There is no such file, or you may not see it."))
        file = open_upload(proposal.user, *files[position])
        # Never shown in place: an agent chose these bytes, and this is the admin's origin.
        disposition = content_disposition_header(as_attachment=True, filename=str(file.name))
        return HttpResponse(file.read(), "application/octet-stream", headers={"Content-Disposition": str(disposition)})

    def announce_queue(self, request: HttpRequest) -> None:
        """Tell the user, in a message on this page, how many proposals wait for them."""
        proposals, stopped_at = queue.awaiting(self.context(request))
        if proposals:
            facts = {
                "count": len(proposals),
                "more": stopped_at,
                "oldest": proposals[-1],
                "url": self.url("changelist"),
            }
            _say(request, messages.WARNING, render_to_string("handrail/admin/queue_notice.html", facts))

    def announce_row(self, request: HttpRequest, model: type[Model], key: Any) -> None:
        """Tell the user, in a message on a row's own page, of the proposals that wait for that row."""
        if proposals := queue.of_row(self.context(request), model, key):
            facts = {"proposals": [(each, self.url("change", each.pk)) for each in proposals]}
            _say(request, messages.WARNING, render_to_string("handrail/admin/row_notice.html", facts))

    def _decide(self, request: HttpRequest, pk: uuid.UUID, form: DecisionForm) -> str | None:
        """Make a decision, and return why that failed. To repeat one's own, as a double click does, is no failure."""
        decision, ctx = form.cleaned_data["decision"], self.context(request)
        done = records("Proposal").filter(pk=pk, status=DECISIONS[decision][0], decided_by=request.user.get_username())
        try:
            if decision == "withdraw":
                with UnitOfWork().atomic():
                    withdraw(ctx, str(pk))
            elif decision == "approve":
                (jobs.start_approval if jobs.is_long(_visible(ctx, pk)) else approve)(request, pk)
            else:
                reject(request, _visible(ctx, pk).pk, form.cleaned_data["reason"])
        except Http404 as missing:
            return None if done.exists() else str(missing)
        except Exception as raised:
            message = categorise(raised, "The decision").message
            if decision == "withdraw" and isinstance(raised, InputError):
                message = gettext("This proposal no longer waits, or it is not yours.")
            return None if done.exists() else message
        return None

    def _decide_several(self, request: HttpRequest, chosen: list[str], form: DecisionForm) -> None:
        """Decide on each proposal by itself, oldest first, so that one that fails does not hold up the others."""
        count = 0
        for text in reversed(chosen):
            with suppress(ValueError):
                if error := self._decide(request, pk := uuid.UUID(text), form):
                    link = format_html('<a href="{}">{}</a>', self.url("change", pk), gettext("One was not decided."))
                    _say(request, messages.ERROR, format_html("{} {}", link, self._out_of_date(request, pk) or error))
                count += not error and not records("Proposal").filter(pk=pk, status="waiting").exists()
        if count:
            counted = ngettext("%d proposal:", "%d proposals:", count) % count
            _say(request, messages.SUCCESS, f"{counted} {DECISIONS[form.cleaned_data['decision']][1]}")

    def _out_of_date(self, request: HttpRequest, pk: uuid.UUID) -> str:
        """Return what has made a proposal stale, which tells a person more than the error of its save does."""
        ctx = self.context(request)
        with suppress(Http404):
            stale = Review(ctx, _visible(ctx, pk), limit=FEW_ROWS).stale
            return " ".join(f"{each.label}: {each.stale[0]}" for each in stale)
        return ""

    def _go_on(self, request: HttpRequest, proposal: Any, outcome: Any) -> HttpResponse:
        """Lead someone who came from the list to the next proposal, and anyone else back to this one."""
        ctx, own = self.context(request), self.url("change", proposal.pk)
        # The change itself may have taken its rows out of this person's sight.
        is_visible = may_see(ctx, proposal)
        if is_visible and "queue" not in request.GET:
            _say(request, messages.SUCCESS, outcome)
            return HttpResponseRedirect(own)
        link = format_html('<a href="{}">{}</a>', own, gettext("The last proposal:")) if is_visible else ""
        _say(request, messages.SUCCESS, format_html("{} {}", link, outcome))
        following = queue.next_after(ctx, proposal) if "queue" in request.GET else None
        return HttpResponseRedirect(
            f"{self.url('change', following.pk)}?queue" if following else self.url("changelist")
        )


def _failure_of(job: Any, request: HttpRequest, proposal: Any) -> str | None:
    """Return why the job with which this person approved a proposal has left it waiting."""
    has_failed = job and job.status == "failed" and job.user_id == request.user.pk and proposal.state == "waiting"
    return shown(job)["words"] if has_failed else None


def _order_of(review: Review) -> Slot:
    """Return where a viewer's order of the table is kept: each row's position and remarks, and none of its values."""
    return Slot("proposal's order", str(review.proposal.pk), review.proposal.state, str(review.ctx.user.pk))


def _page_of_table(page: Any, sections: list[RowDiff]) -> dict[str, Any]:
    return {
        "table": list(zip(with_pictures(sections), [remarks for _, remarks in page], strict=True)),
        "page": page,
        "page_numbers": list(page.paginator.get_elided_page_range(page.number)),
    }


def _visible(ctx: Context, pk: uuid.UUID) -> Any:
    proposal = records("Proposal").filter(pk=pk).first()
    if proposal is None or not may_see(ctx, proposal):
        raise Http404(gettext("There is no such proposal, or you may not see it."))
    return proposal


def _say(request: HttpRequest, level: int, text: Any) -> None:
    """Add a message, unless the same one is still to be shown."""
    if Message(level, text) not in messages.get_messages(request):
        messages.add_message(request, level, str(text), fail_silently=True)
