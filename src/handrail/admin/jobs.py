"""On this page people follow and cancel their own jobs."""

from handrail.admin.pages import Records
from handrail.views.jobs import JobSection


class JobAdmin(Records, JobSection):
    """This lists the user's unfinished jobs, and their newest others."""
