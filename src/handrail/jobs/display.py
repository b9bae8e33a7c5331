"""A job as a person reads it, on a page or on the command line."""

from typing import Any

from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from handrail.jobs import store

STATES = {
    "queued": _("Waiting for a worker"),
    "working": _("Working"),
    "input_required": _("Waiting for an answer"),
    "completed": _("Done"),
    "failed": _("Failed"),
    "cancelled": _("Cancelled"),
}


def shown(job: Any) -> dict[str, Any]:
    """Return a job's ``record``, its ``state``, ``words`` on how it stands, and how far it is in ``percent``."""
    outcome = store.outcome_of(job)
    words = str(outcome.message) if outcome is not None else job.stage if job.status == "working" else job.reason
    return {
        "record": job,
        "state": STATES[job.status],
        "words": gettext("Nothing was saved.") if job.status == "cancelled" else words,
        "percent": min(100, int(100 * job.done / job.total)) if job.total else None,
        "is_open": job.status in store.OPEN,
    }
