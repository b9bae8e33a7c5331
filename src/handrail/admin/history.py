"""This module mounts the pages of the history in Django's admin."""

from django.http import HttpRequest
from django.urls import URLPattern

from handrail.admin.pages import Records, caller
from handrail.entities.catalogue.history import entity_undo
from handrail.entities.history.views import HistoryViews
from handrail.entities.policies.exposures import exposures
from handrail.tools import Context


class HistoryAdmin(Records, HistoryViews):
    """This lists changes, shows each, and undoes one or several."""

    undo_tool = entity_undo

    class Media:
        css = {"all": ["handrail/proposals.css"]}
        js = ["handrail/proposals.js"]

    def is_in_use(self) -> bool:
        return any(exposure.write or exposure.delete for exposure in exposures.values())

    def get_urls(self) -> list[URLPattern]:
        return [
            self.route("", self.list_view, "changelist"),
            self.route("undo/", self.undo_view, "undo"),
            self.route("<uuid:pk>/change/", self.review, "change"),
            self.route("files/<uuid:key>/", self.download, "download"),
        ]

    def context(self, request: HttpRequest) -> Context:
        return Context(caller(request))
