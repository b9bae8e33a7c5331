"""The sections of proposals and of the history. The policies of a record's rows say who sees it."""

import uuid

from handrail.entities.approval.views import ProposalViews
from handrail.entities.catalogue.history import entity_undo
from handrail.entities.history.views import HistoryViews
from handrail.entities.policies.exposures import exposures
from handrail.views.base import Route, Section


class ProposalSection(Section, ProposalViews):
    """This lists proposals, and shows each for a decision."""

    def is_in_use(self) -> bool:
        return any(exposure.approval for exposure in exposures.values())

    def routes(self) -> list[Route]:
        return [
            ("", self.list_view, "changelist"),
            ("<uuid:pk>/change/", self.review, "change"),
            ("<uuid:pk>/files/<int:position>/", self.download, "file"),
        ]

    def history_url(self, change: uuid.UUID) -> str:
        return self.address("edit_change", change)


class HistorySection(Section, HistoryViews):
    """This lists changes, shows each, and undoes one or several."""

    undo_tool = entity_undo

    def is_in_use(self) -> bool:
        return any(exposure.write or exposure.delete for exposure in exposures.values())

    def routes(self) -> list[Route]:
        return [
            ("", self.list_view, "changelist"),
            ("undo/", self.undo_view, "undo"),
            ("<uuid:pk>/change/", self.review, "change"),
            ("files/<uuid:key>/", self.download, "download"),
        ]
