"""This package holds Handrail's admin pages. Django's autodiscovery puts them on the default site."""

from django.contrib import admin
from django.contrib.admin import AdminSite

from handrail.admin.configurations import ToolConfigurationAdmin
from handrail.admin.connections import ConnectionsAdmin
from handrail.admin.explorer import ExplorerAdmin
from handrail.admin.history import HistoryAdmin
from handrail.admin.jobs import JobAdmin
from handrail.admin.proposals import ProposalAdmin
from handrail.admin.tokens import TokenAdmin
from handrail.models import Connection, Edit, Explorer, Job, Proposal, Token, ToolConfiguration

__all__ = [
    "ConnectionsAdmin",
    "ExplorerAdmin",
    "HistoryAdmin",
    "JobAdmin",
    "ProposalAdmin",
    "TokenAdmin",
    "ToolConfigurationAdmin",
    "register",
]

PAGES = {
    ToolConfiguration: ToolConfigurationAdmin,
    Explorer: ExplorerAdmin,
    Connection: ConnectionsAdmin,
    Token: TokenAdmin,
    Proposal: ProposalAdmin,
    Edit: HistoryAdmin,
    Job: JobAdmin,
}


def register(site: AdminSite) -> None:
    """Put Handrail's pages on ``site``, but for any whose model it has already."""
    for model, model_admin in PAGES.items():
        if not site.is_registered(model):
            site.register(model, model_admin)


register(admin.site)
