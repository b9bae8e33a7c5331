"""The section in which people follow and cancel their own jobs."""

from django.contrib import messages
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.utils.translation import gettext

from handrail.jobs import store
from handrail.jobs.backend import has_workers
from handrail.jobs.display import shown
from handrail.views.base import Route, Section, repeatable

ENDED_SHOWN = 25


class JobSection(Section):
    """This lists the user's unfinished jobs, and their newest others."""

    def is_in_use(self) -> bool:
        return has_workers()

    def routes(self) -> list[Route]:
        return [("", self.list_view, "changelist")]

    # The guard against double clicks would wait for the write lock that a job holds on SQLite.
    @repeatable
    def list_view(self, request: HttpRequest) -> HttpResponse:
        if request.method == "POST":
            self._cancel(request)
            return HttpResponseRedirect(request.path)
        own = store.kept().filter(user_id=request.user.pk).order_by("-created_at")
        ended = list(own.exclude(status__in=store.OPEN)[:ENDED_SHOWN])
        jobs = [shown(store.refreshed(job)) for job in [*own.filter(status__in=store.OPEN), *ended]]
        return self.page(request, "jobs", title=gettext("Jobs"), jobs=jobs, is_open=any(j["is_open"] for j in jobs))

    def _cancel(self, request: HttpRequest) -> None:
        job = store.find(request.user, request.POST.get("cancel"))
        if job is None or store.cancel(job).status in ("completed", "failed"):
            messages.warning(request, gettext("That job had ended already."), fail_silently=True)
