"""The one task that Handrail gives to the site's backend."""

from importlib import import_module

import django

from handrail.conf import setting
from handrail.jobs.running import run

task = import_module("django.tasks" if django.VERSION >= (6, 0) else "django_tasks").task


@task(queue_name=setting("JOB_QUEUE"))  # type: ignore[untyped-decorator]
def run_job(job_id: str) -> None:
    run(job_id)
