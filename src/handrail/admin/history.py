"""On these pages a person sees what tools have changed, and undoes it."""

import re
import uuid
from collections.abc import Callable, Collection
from itertools import islice
from typing import Any, TypeAlias

from django import forms
from django.http import FileResponse, Http404, HttpRequest, HttpResponse, HttpResponseRedirect
from django.urls import URLPattern
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from handrail.admin.pages import MAX_SCANNED, PAGE_SIZE, Records, caller, older
from handrail.entities.catalogue.history import entity_undo
from handrail.entities.display.diffs import RowDiff, render
from handrail.entities.drafts.tables import edits_of_change, edits_of_row, records
from handrail.entities.fields.rows import split_reference
from handrail.entities.history.reading import drafts_of_rows, visible_edits
from handrail.entities.history.undo import obstacle
from handrail.entities.policies.exposures import exposures
from handrail.entities.writes.downloads import open_download
from handrail.tools import Context, Failure, execute

BATCH = 50
SHOWN_ROWS = 3
NEWEST = 2**63 - 1

Source: TypeAlias = Callable[[int, Collection[uuid.UUID]], list[Any]]
"""Gives the next batch of edits: those below a key, less those of some changes."""


class FilterForm(forms.Form):
    """This form filters the history by row and by user."""

    ref = forms.CharField(label=_("Row"), required=False, widget=forms.TextInput({"placeholder": "app.model:42"}))
    user = forms.CharField(label=_("User"), required=False)

    def __init__(self, ctx: Context, data: Any) -> None:
        super().__init__(data)
        self.ctx = ctx

    def clean_ref(self) -> Any:
        if not self.cleaned_data["ref"]:
            return None
        if (place := split_reference(self.cleaned_data["ref"])) is None:
            raise forms.ValidationError(gettext("Write the row's type and its id, such as blog.article:42."))
        if (bound := drafts_of_rows(self.ctx, [place]).get(place)) is None:
            raise forms.ValidationError(gettext("There is no such row, or you may not see it."))
        return bound.draft.stored

    def edits(self, before: int, skipped: Collection[uuid.UUID]) -> list[Any]:
        row, user = self.cleaned_data["ref"], self.cleaned_data["user"]
        if row is not None:
            of_row = (edit for edit in edits_of_row(row) if edit.pk < before and edit.change not in skipped)
            return list(islice((edit for edit in of_row if user in ("", edit.username)), BATCH))
        edits = records("Edit").filter(pk__lt=before).exclude(change__in=skipped).order_by("-pk")
        return list((edits.filter(username=user) if user else edits)[:BATCH])


class HistoryAdmin(Records):
    """This lists changes, and shows each with its Undo button."""

    def is_in_use(self) -> bool:
        return any(exposure.write or exposure.delete for exposure in exposures.values())

    def get_urls(self) -> list[URLPattern]:
        return [
            self.route("", self.list_view, "changelist"),
            self.route("<uuid:pk>/change/", self.review, "change"),
            self.route("files/<uuid:key>/", self.download, "download"),
        ]

    def download(self, request: HttpRequest, key: uuid.UUID) -> FileResponse:
        """Send the file that an action answered with to the user who ran it."""
        if (file := open_download(request.user, key)) is None:
            raise Http404(gettext("This file has expired, or it is someone else's."))
        return FileResponse(file, as_attachment=True, content_type="application/octet-stream")

    def list_view(self, request: HttpRequest) -> HttpResponse:
        ctx, cursor = Context(caller(request)), request.GET.get("before", "")
        form, start = FilterForm(ctx, request.GET), int(cursor) if re.fullmatch("[0-9]{1,18}", cursor) else NEWEST
        changes, before = _changes(ctx, form.edits, start) if form.is_valid() else ([], None)
        rows = [
            {"record": shown[0][0], "sections": [one for _, one in shown[:SHOWN_ROWS]], "more": len(shown) > SHOWN_ROWS}
            for shown in changes
        ]
        self.warn_of_faults(request, ctx)
        title = gettext("History")
        return self.page(request, "history", title=title, form=form, rows=rows, older=older(request, before))

    def review(self, request: HttpRequest, pk: uuid.UUID) -> HttpResponse:
        ctx, edits, error = Context(caller(request)), edits_of_change(str(pk)), None
        if not (shown := visible_edits(ctx, edits)):
            raise Http404(gettext("There is no such change, or you may not see it."))
        if request.method == "POST":
            outcome = execute(entity_undo, caller(request), {"change": str(pk)})
            if not isinstance(outcome, Failure):
                return self._undone(request, outcome.outputs)
            error = outcome.message
        first = shown[0][0]
        undoing = records("Edit").filter(row_digest=first.row_digest, undoes=pk).order_by("-pk")[:1]
        return self.page(
            request,
            "change",
            title=gettext("Change by %s") % first.username,
            record=first,
            diff=render([section for _, section in shown]),
            undoing=next((edit for edit, _ in visible_edits(ctx, list(undoing))), None),
            cannot_undo=obstacle(ctx, edits) or entity_undo.refusal(ctx),
            error=error,
        )

    def _undone(self, request: HttpRequest, outputs: dict[str, Any]) -> HttpResponse:
        for notice in outputs.get("notices", ()):
            self.message_user(request, notice, "warning")
        if url := outputs.get("approval_url"):
            self.message_user(request, gettext("Nothing is undone yet: this needs approval."), "warning")
            return HttpResponseRedirect(url)
        if not outputs["count"]:
            self.message_user(request, gettext("There was nothing left to undo."), "warning")
            return HttpResponseRedirect(request.path)
        self.message_user(request, gettext("Undone, by this new change."), "success")
        return HttpResponseRedirect(self.url("change", outputs["change"]))


def _changes(ctx: Context, source: Source, before: int) -> tuple[list[list[tuple[Any, RowDiff]]], int | None]:
    """Return a page of changes, each with some of the edits that this user may see, and where the next page starts."""
    changes: dict[uuid.UUID, list[tuple[Any, RowDiff]]] = {}
    for _batch in range(MAX_SCANNED // BATCH):
        edits = source(before, [change for change, shown in changes.items() if len(shown) > SHOWN_ROWS])
        for edit, section in visible_edits(ctx, edits):
            if edit.change not in changes and len(changes) == PAGE_SIZE:
                return list(changes.values()), edit.pk + 1
            changes.setdefault(edit.change, []).append((edit, section))
        if len(edits) < BATCH:
            return list(changes.values()), None
        before = edits[-1].pk
    return list(changes.values()), before
