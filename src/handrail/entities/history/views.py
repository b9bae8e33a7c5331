"""On these pages a person sees what tools have changed, and undoes it. They know no ``ModelAdmin``."""

import re
import uuid
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

from django import forms
from django.contrib import messages
from django.core.paginator import Paginator
from django.db.models import QuerySet
from django.http import FileResponse, Http404, HttpRequest, HttpResponse, HttpResponseRedirect
from django.utils.text import capfirst
from django.utils.translation import gettext, ngettext
from django.utils.translation import gettext_lazy as _

from handrail.entities.display.diff_lines import render
from handrail.entities.drafts.tables import digest, records
from handrail.entities.fields.registry import model_fields
from handrail.entities.fields.rows import split_reference
from handrail.entities.history.forecasts import obstacle
from handrail.entities.history.inverses import TO_DELETE
from handrail.entities.history.listing import Listed, first_edits, listed
from handrail.entities.history.reading import drafts_of_rows, visible_edits
from handrail.entities.policies.exposures import exposures
from handrail.entities.policies.faults import faults_of
from handrail.entities.writes.downloads import open_download
from handrail.tools import Context, Failure, Invoker, Tool, execute

PAGE_SIZE = 25
MAX_SCANNED = 1000
"""The changes that one page looks at. A viewer who may see few of them gets a short page and a link."""
MAX_CHECKED = 500
"""A larger undo is checked only when it is sent, since the check takes about as long as the undo."""
NEWEST = 2**63 - 1
_TIME = forms.DateTimeInput({"type": "datetime-local"})


class FilterForm(forms.Form):
    """This form filters the history."""

    ref = forms.CharField(label=_("Row"), required=False, widget=forms.TextInput({"placeholder": "app.model:42"}))
    user = forms.CharField(label=_("User"), required=False)
    connection = forms.CharField(label=_("Connection"), required=False, widget=forms.Select)
    client = forms.CharField(label=_("Client"), required=False)
    since = forms.DateTimeField(label=_("From"), required=False, widget=_TIME)
    until = forms.DateTimeField(label=_("Before"), required=False, widget=_TIME)

    def __init__(self, ctx: Context, data: Any) -> None:
        super().__init__(data, label_suffix="")
        self.ctx = ctx

    def clean_ref(self) -> str:
        """Return the row's digest."""
        if not self.cleaned_data["ref"]:
            return ""
        if (place := split_reference(self.cleaned_data["ref"])) is None:
            raise forms.ValidationError(gettext("Write the row's type and its id, such as blog.article:42."))
        if (bound := drafts_of_rows(self.ctx, [place]).get(place)) is None:
            raise forms.ValidationError(gettext("There is no such row, or you may not see it."))
        return digest(bound.draft.instance)

    def edits(self) -> QuerySet[Any]:
        lookups = {
            "ref": "row_digest",
            "user": "username",
            "connection": "connection",
            "client": "client__icontains",
            "since": "at__gte",
            "until": "at__lt",
        }
        return records("Edit").filter(**{lookups[name]: value for name, value in self.cleaned_data.items() if value})

    def matches(self, before: int, batch: int) -> Iterator[tuple[int, Listed | None]]:
        """Yield each matching change with its place in the order. It is ``None`` if the viewer may not see it."""
        while firsts := list(first_edits(self.edits()).filter(pk__lt=before)[:batch]):
            found = listed(self.ctx, [change for _, change in firsts], row=self.cleaned_data["ref"], with_hidden=True)
            by_change = {each.record.change: each for each in found}
            yield from ((pk, by_change.get(change)) for pk, change in firsts)
            if len(firsts) < batch:
                return
            before = firsts[-1][0]

    def offer_connections(self, shown: Sequence[Listed]) -> None:
        """Offer the viewer's own connections and those on the page. Any other's name would tell of hidden changes."""
        columns = ("connection", "credential", "client", "username")
        own = records("Edit").filter(user_id=self.ctx.user.pk).exclude(connection="").values_list(*columns).distinct()
        known = [*own[:50], *([getattr(each.record, name) for name in columns] for each in shown)]
        choices = {chosen: chosen} if (chosen := self.data.get("connection")) else {}
        choices |= {key: f"{token or client or key} ({user})" for key, token, client, user in known if key}
        self.fields["connection"].widget.choices = [("", gettext("Any")), *sorted(choices.items(), key=lambda c: c[1])]


class HistoryViews:
    """The views of the history. A subclass mounts them in an admin, behind its login, and supplies these four."""

    url: Callable[..., str]
    """Gives the address of ``changelist``, of ``undo``, or of ``change`` with a change's id."""
    page: Callable[..., HttpResponse]
    """Renders ``handrail/admin/<template>.html``, given the request, the template and its context."""
    context: Callable[[HttpRequest], Context]
    """Gives a new ``Context`` of the signed-in user."""
    undo_tool: Tool
    """This is ``entity_undo``, which is in a higher package."""

    def download(self, request: HttpRequest, key: uuid.UUID) -> FileResponse:
        """Send the file that an action answered with to the user who ran it."""
        if (file := open_download(request.user, key)) is None:
            raise Http404(gettext("This file has expired, or it is someone else's."))
        return FileResponse(file, as_attachment=True, content_type="application/octet-stream")

    def list_view(self, request: HttpRequest) -> HttpResponse:
        ctx, cursor, query = self.context(request), request.GET.get("before", ""), request.GET.copy()
        form, start = FilterForm(ctx, request.GET), int(cursor) if re.fullmatch("[0-9]{1,18}", cursor) else NEWEST
        changes, older = list[Listed](), None
        for scanned, (key, change) in enumerate(form.matches(start, PAGE_SIZE + 1) if form.is_valid() else ()):
            if scanned == MAX_SCANNED or (change and len(changes) == PAGE_SIZE):
                query["before"] = str(key + 1)
                older = f"?{query.urlencode()}"
                break
            changes += [change] if change else []
        form.offer_connections(changes)
        if faults_of(ctx):
            text = gettext("Some entries may be missing, because the site's code failed. The error is in its log.")
            messages.warning(request, text, fail_silently=True)
        return self.page(
            request,
            "history",
            title=gettext("History"),
            form=form,
            filters={name: value for name in form.fields if (value := request.GET.get(name))},
            rows=self._rows(changes),
            older=older,
            can_undo=not self.undo_tool.refusal(ctx) and not all(each.is_undone for each in changes),
            undo_url=self.url("undo"),
        )

    def _rows(self, changes: Sequence[Listed]) -> list[dict[str, Any]]:
        return [{"change": c, "record": c.record, "url": self.url("change", c.record.change)} for c in changes]

    def review(self, request: HttpRequest, pk: uuid.UUID) -> HttpResponse:
        ctx = self.context(request)
        [change] = _visible(ctx, [pk])
        if request.method == "POST":
            return self._undo(request, [change])
        paginator = Paginator(change.entries, PAGE_SIZE)
        page = paginator.get_page(request.GET.get("page"))
        edits = records("Edit").filter(change=pk).order_by("pk")
        shown = visible_edits(ctx, list(edits.filter(pk__in=[entry.pk for entry in page])))
        is_partly = bool(change.undone_by) and not change.is_undone
        undone = {e for e, _ in shown if is_partly and e.row_digest not in change.left}
        cannot_undo = self.undo_tool.refusal(ctx)
        is_direct = not (cannot_undo or change.undone_by or edits[PAGE_SIZE:].exists())
        in_the_way = obstacle(ctx, list(edits)) if is_direct else ""
        return self.page(
            request,
            "change",
            title=gettext("Change by %s") % change.record.username,
            change=change,
            record=change.record,
            diff=render([replace(diff, note=gettext("Undone.")) if e in undone else diff for e, diff in shown]),
            page=page,
            page_numbers=list(paginator.get_elided_page_range(page.number)),
            undoes_url=change.record.undoes and self.url("change", change.record.undoes),
            undoing=self._rows(listed(ctx, change.undone_by)),
            cannot_undo=cannot_undo or _for_people(in_the_way),
            is_direct=is_direct and not in_the_way,
            has_others=not cannot_undo and change.count > 1,
            undo_url=self.url("undo"),
        )

    def undo_view(self, request: HttpRequest) -> HttpResponse:
        """Confirm and undo the selected changes, or all that a filter matches."""
        ctx, data = self.context(request), request.POST if request.method == "POST" else request.GET
        if "all" in request.GET and request.method != "POST":
            form = FilterForm(ctx, request.GET)
            found = list(islice(form.matches(NEWEST, 200), MAX_SCANNED + 1)) if form.is_valid() else []
            if len(found) > MAX_SCANNED:
                return self._back(request, gettext("The filter matches too many changes to undo at once. Narrow it."))
            changes = [change for _, change in found if change]
        else:
            field = forms.UUIDField()
            try:
                # The confirmation sends them in one field, since Django limits the number of fields.
                ids = [field.clean(text) for text in " ".join(data.getlist("change")).split()[:MAX_SCANNED]]
            except forms.ValidationError:
                raise Http404(gettext("There is no such change, or you may not see it.")) from None
            changes = _visible(ctx, list(dict.fromkeys(ids)))
        if not changes:
            return self._back(request, gettext("Select the changes to undo first."))
        return self._undo(request, changes) if request.method == "POST" else self._confirmation(request, changes)

    def _back(self, request: HttpRequest, warning: str) -> HttpResponse:
        messages.warning(request, warning, fail_silently=True)
        query = request.GET.copy()
        query.pop("all", None)
        return HttpResponseRedirect(f"{self.url('changelist')}?{query.urlencode()}")

    def _call(self, request: HttpRequest, changes: Sequence[Listed], **options: bool) -> Any:
        caller = self.context(request).caller
        # An invoker without handles gets the whole reply, however long it is.
        whole = replace(caller, invoker=Invoker(caller.invoker.id))
        return execute(self.undo_tool, whole, {"changes": [str(each.record.change) for each in changes], **options})

    def _confirmation(self, request: HttpRequest, changes: Sequence[Listed], error: str = "") -> HttpResponse:
        count, skipped, failure = None, [], ""
        if error or sum(len(each.entries) for each in changes) <= MAX_CHECKED:
            outcome = self._call(request, changes, dry_run=True, skip_conflicts=True)
            if isinstance(outcome, Failure):
                count, failure = 0, outcome.message
            else:
                count, skipped = outcome.outputs["count"], outcome.outputs.get("skipped", [])
        return self.page(
            request,
            "undo",
            title=ngettext("Undo %d change", "Undo %d changes", len(changes)) % len(changes),
            rows=self._rows(changes),
            count=count,
            blockers=[
                e | {"why": _for_people(e["why"], e.get("ref", "")), "url": self.url("change", e["change"])}
                for e in skipped
            ],
            error=gettext("Nothing was undone.") if error and skipped else error or failure,
            undo_url=self.url("undo"),
            list_url=self.url("changelist"),
        )

    def _undo(self, request: HttpRequest, changes: Sequence[Listed]) -> HttpResponse:
        outcome = self._call(request, changes, skip_conflicts="skip_conflicts" in request.POST)
        if isinstance(outcome, Failure):
            return self._confirmation(request, changes, outcome.message)
        outputs, warnings = outcome.outputs, [*outcome.outputs.get("notices", ())]
        if names := [*dict.fromkeys(each.get("label", gettext("hidden rows")) for each in outputs.get("skipped", ()))]:
            warnings.append(gettext("Left as they are: %s") % ", ".join(names[:10] + ["…"] * (len(names) > 10)))
        if url := outputs.get("approval_url"):
            warnings.append(gettext("Nothing is undone yet: this needs approval."))
        elif outputs["change"]:
            messages.success(request, gettext("Undone, by this new change."), fail_silently=True)
            url = self.url("change", outputs["change"])
        else:
            warnings.append(gettext("There was nothing left to undo."))
            url = self.url("change", changes[0].record.change) if len(changes) == 1 else self.url("changelist")
        for warning in warnings:
            messages.warning(request, warning, fail_silently=True)
        return HttpResponseRedirect(url)


def _visible(ctx: Context, ids: Sequence[uuid.UUID]) -> list[Listed]:
    if len(changes := listed(ctx, ids, with_hidden=True)) < len(ids):
        raise Http404(gettext("There is no such change, or you may not see it."))
    return changes


def _for_people(reason: str, ref: str = "") -> str:
    """Return a reason without its advice to agents, and with the labels of the row's fields for their names."""
    exposure = exposures.get(ref.partition(":")[0])
    fields = model_fields(exposure.model) if exposure else {}
    labels = {name: capfirst(str(field.verbose_name)) for name, field in fields.items()}
    reason = re.sub(r"[\w.]+(?= has been edited since|: )", lambda name: labels.get(name[0], name[0]), reason)
    return reason.replace(TO_DELETE, "")
