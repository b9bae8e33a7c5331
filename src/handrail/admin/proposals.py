"""This module mounts the pages of proposals in Django's admin."""

from contextlib import suppress

from django.contrib.admin.utils import unquote
from django.http import HttpRequest

from handrail.admin.pages import Records
from handrail.entities.drafts.formats import UnknownFormat
from handrail.entities.fields.rows import key_of
from handrail.entities.policies.admin_requests import AdminRequest
from handrail.views.records import ProposalSection


class ProposalAdmin(Records, ProposalSection):
    """This lists proposals, shows each for a decision, and announces those that wait."""

    class Media:
        css = {"all": ["handrail/proposals.css"]}
        js = ["handrail/proposals.js"]

    def get_model_perms(self, request: HttpRequest) -> dict[str, bool]:
        # Each page of the admin asks this for its list of apps. No other hook lets an app speak on those pages
        # without middleware, or a template that depends on the order of INSTALLED_APPS.
        if request.method == "GET" and not isinstance(request, AdminRequest) and "_handrail_told" not in vars(request):
            vars(request)["_handrail_told"] = True
            with suppress(UnknownFormat):
                self._announce(request)
        return super().get_model_perms(request)

    def _announce(self, request: HttpRequest) -> None:
        match = request.resolver_match
        if match is None or match.namespace != self.admin_site.name or not self.admin_site.has_permission(request):
            return
        if match.url_name == "index":
            self.announce_queue(request)
        elif (model_admin := getattr(match.func, "model_admin", None)) and "_to_field" not in request.GET:
            options = model_admin.opts
            is_row = match.url_name == f"{options.app_label}_{options.model_name}_change"
            if is_row and (key := key_of(options.model, unquote(match.kwargs.get("object_id", "")))) is not None:
                self.announce_row(request, options.model, key)
