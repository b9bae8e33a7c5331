"""What Handrail asks of the site's ``django.tasks`` backend."""

from django.conf import settings
from django.utils.module_loading import import_string


def has_workers() -> bool:
    """Return whether a task leaves the process that enqueues it. With Django's default backend it does not."""
    backend = getattr(settings, "TASKS", {}).get("default", {}).get("BACKEND", "")
    return bool(backend) and not backend.endswith(".ImmediateBackend")


def enqueue(job_id: object) -> None:
    """Hand a job to the backend, which gets nothing but its id."""
    # By name, since Django 5.2 has the tasks library only where the site has installed a backend.
    import_string("handrail.jobs.tasks.run_job").enqueue(str(job_id))
