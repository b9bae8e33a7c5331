"""This package runs long work as jobs, on the workers of the site's ``django.tasks`` backend."""

from handrail.jobs.tools import job_cancel, job_status

TOOLS = (job_status, job_cancel)

__all__ = ["TOOLS", "job_cancel", "job_status"]
