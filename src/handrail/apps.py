"""The app's ``ready()`` connects Handrail's parts."""

from functools import cache, partial

from django.apps import AppConfig
from django.core import checks
from django.db.models.signals import pre_migrate
from django.utils.module_loading import autodiscover_modules

from handrail import configuration, contrib
from handrail.checks import check_settings, check_tools
from handrail.db.transactions import UnitOfWork
from handrail.entities.approval.jobs import run_approval
from handrail.entities.catalogue.brevity import Brevity
from handrail.entities.catalogue.exporting import StoredExport
from handrail.entities.catalogue.limits import StatedLimits
from handrail.entities.display.budget import ReadBudget, WriteBudget
from handrail.entities.drafts.tables import records
from handrail.entities.drafts.transform import Entities
from handrail.entities.history.erasure import erase_due
from handrail.entities.history.migrating import add_to_plan
from handrail.entities.policies.admin_guards import pages_of
from handrail.entities.policies.exposures import check_exposures
from handrail.entities.policies.replicas import Replicas
from handrail.entities.writes import guards
from handrail.entities.writes.proposals import Proposals
from handrail.entities.writes.repeats import Repeats
from handrail.handles import HandleStore, expiry
from handrail.handles.store import StoredValues
from handrail.jobs import running, starting, store
from handrail.mcp.oauth.checks import check_oauth
from handrail.tools import Context, Tool, register_transform
from handrail.tools.transforms import Coercion


class HandrailConfig(AppConfig):
    """This app also imports every app's ``agent_tools`` module."""

    name = "handrail"
    verbose_name = "Handrail"
    default_auto_field = "django.db.models.BigAutoField"

    def ready(self) -> None:
        _connect()
        autodiscover_modules("agent_tools")


@cache
def _connect() -> None:
    """Join Handrail's parts, once in a process. Django calls ``ready`` again whenever INSTALLED_APPS is overridden."""
    from handrail import notes
    from handrail.connections import jobs
    from handrail.connections.exports import download_export
    from handrail.mcp.checks import check_apps, check_provider_limits, check_urls

    Context.open_handles = lambda ctx: HandleStore(ctx.user, lock=ctx.writes)
    Context.pages_of = pages_of
    Context.call_or_defer = starting.call_or_defer
    starting.Callers.describe, starting.Callers.place = jobs.describe, jobs.place
    running.runners |= {"tool": jobs.run_tool, "approval": run_approval}
    register_transform(starting.Jobs)
    StoredExport.serve = download_export
    UnitOfWork.home = expiry.database
    Tool.configured_refusal = configuration.refusal
    configuration.connect()
    for transform in (
        ReadBudget,
        WriteBudget,
        StatedLimits,
        Coercion,
        StoredValues,
        Entities,
        Proposals,
        Repeats,
        Replicas,
    ):
        register_transform(transform)
    register_transform(Brevity)
    expiry.expiring += [partial(records, name, expired=True) for name in ("Edit", "Proposal")]
    expiry.expiring += [notes.expired, store.expired]
    expiry.erasing.append(erase_due)
    contrib.load()
    guards.connect()
    pre_migrate.connect(add_to_plan)
    for check in (
        check_apps,
        check_exposures,
        check_oauth,
        check_provider_limits,
        check_settings,
        check_tools,
        check_urls,
    ):
        checks.register(check, "handrail")
