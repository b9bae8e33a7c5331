"""django-celery-beat: the package's own models and admins. Each write also tells the scheduler."""

from django_celery_beat.models import CrontabSchedule, IntervalSchedule, PeriodicTask

from handrail import entities
from tests.packages.case import Case

entities.expose(PeriodicTask, write=True, delete=True)
entities.expose(CrontabSchedule, write=True, delete=True)
entities.expose(IntervalSchedule)


def rows(user):
    nightly = CrontabSchedule.objects.create(minute="0", hour="3")
    PeriodicTask.objects.create(name="First", task="reports.send", crontab=nightly)
    hourly = IntervalSchedule.objects.create(every=1, period="hours")
    PeriodicTask.objects.create(name="Second", task="feeds.poll", interval=hourly)


CASES = {
    "celery-beat-task": Case(
        PeriodicTask,
        rows,
        add={"name": "New", "task": "feeds.poll", "interval": "django_celery_beat.intervalschedule:1"},
        change={"enabled": False, "kwargs": '{"to": "all"}'},
    ),
    "celery-beat-crontab": Case(
        CrontabSchedule, rows, add={"hour": "5"}, change={"timezone": "Europe/Berlin"}, search=None
    ),
}
