"""On this page people follow and cancel their own jobs."""

from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.urls import URLPattern, path, reverse_lazy
from django.utils.translation import gettext

from handrail.admin.pages import PAGE_SIZE, Records
from handrail.db.connections import without_request_transaction
from handrail.jobs import store
from handrail.jobs.backend import has_workers
from handrail.jobs.display import shown


class JobAdmin(Records):
    """This lists the user's unfinished jobs, and their newest others."""

    def is_in_use(self) -> bool:
        return has_workers()

    def get_urls(self) -> list[URLPattern]:
        # Not by ``route``, whose guard against double clicks would wait for the write lock that a job holds on SQLite.
        view = without_request_transaction(self.admin_site.admin_view(self.list_view))
        vars(view)["login_url"] = reverse_lazy("admin:login", current_app=self.admin_site.name)
        return [path("", view, name="handrail_job_changelist")]

    def list_view(self, request: HttpRequest) -> HttpResponse:
        if request.method == "POST":
            self._cancel(request)
            return HttpResponseRedirect(request.path)
        own = store.kept().filter(user_id=request.user.pk).order_by("-created_at")
        ended = list(own.exclude(status__in=store.OPEN)[:PAGE_SIZE])
        jobs = [shown(store.refreshed(job)) for job in [*own.filter(status__in=store.OPEN), *ended]]
        return self.page(request, "jobs", title=gettext("Jobs"), jobs=jobs, is_open=any(j["is_open"] for j in jobs))

    def _cancel(self, request: HttpRequest) -> None:
        job = store.find(request.user, request.POST.get("cancel"))
        if job is None or store.cancel(job).status in ("completed", "failed"):
            self.message_user(request, gettext("That job had ended already."), "warning")
