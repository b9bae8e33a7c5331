"""This subcommand lists, follows and cancels jobs, and a bar shows how far long work has come."""

import time
from contextlib import closing
from typing import Any

from django.core.management.base import BaseCommand, CommandError
from django.utils.functional import Promise

from handrail.jobs import store
from handrail.management.base import FORMAT, JSON, argument, printable, subcommand, write_json, write_table
from handrail.management.lookups import EXIT_STATUS, any_user
from handrail.tools import Client, Failure

WIDTH = 30
POLL_SECONDS = 0.5


class Bar(Client):
    """This client draws a call's progress on standard error. Off a terminal it writes a line for each tenth."""

    has_time = True

    def __init__(self, command: BaseCommand) -> None:
        self._stream, self._is_terminal = command.stderr, command.stderr.isatty()
        self._drawn: int | None = None

    def progress(self, done: float, total: float | None = None, message: str | Promise = "") -> None:
        percent = max(0, min(100, int(100 * done / total))) if total else 0
        if not total or (step := percent if self._is_terminal else percent // 10) == self._drawn:
            return
        self._drawn = step
        line = f"[{'#' * (WIDTH * percent // 100):<{WIDTH}}] {percent:3}% {printable(str(message))}".rstrip()
        self._stream.write(f"\r{line}\x1b[K" if self._is_terminal else line, str, "" if self._is_terminal else "\n")
        self._stream.flush()

    def close(self) -> None:
        if self._is_terminal and self._drawn is not None:
            self._stream.write("\r\x1b[K", str, "")


@subcommand(
    "jobs",
    argument("job", nargs="?", help="The id of a job to follow to its end."),
    argument("--user", metavar="USERNAME", help="Only this user's jobs."),
    argument("--cancel", action="store_true", help="Cancel the job instead."),
    FORMAT,
    JSON,
)
def jobs(command: BaseCommand, *, job: str | None, user: str | None, cancel: bool, format: str, **_: Any) -> None:
    """List the jobs of the last day, or follow one.

    A job's outputs go to standard output as JSON. The exit status of a failure is that of `call`.
    """
    rows = store.kept().filter(**{"user": any_user(user)} if user else {})
    if job is None:
        if cancel:
            raise CommandError("Name the job to cancel.")
        entries = [_entry(store.refreshed(each)) for each in rows.select_related("user").order_by("-created_at")]
        if format == "json":
            write_json(command, entries)
        else:
            write_table(command, entries, ["job", "user", "title", "status", "done", "total"], "There are no jobs.")
        return
    if (found := store.among(rows, job)) is None:
        raise CommandError("There is no such job. A job is kept for a day.", returncode=EXIT_STATUS["input"])
    if cancel:
        command.stderr.write(f"The job is {store.cancel(found).status}.", str)
    else:
        _follow(command, found)


def _entry(job: Any) -> dict[str, Any]:
    facts = {name: getattr(job, name) for name in ("title", "status", "done", "total", "created_at")}
    return {"job": str(job.pk), "user": job.user and job.user.get_username(), **facts}


def _follow(command: BaseCommand, job: Any) -> None:
    with closing(Bar(command)) as bar:
        while job.status in store.OPEN:
            bar.progress(job.done, job.total, job.stage)
            time.sleep(POLL_SECONDS)
            job = store.refreshed(store.kept().get(pk=job.pk))
    if (outcome := store.outcome_of(job)) is None:
        raise CommandError(store.words_for(job), returncode=EXIT_STATUS["runtime"])
    if isinstance(outcome, Failure):
        raise CommandError(printable(outcome.message), returncode=EXIT_STATUS[outcome.category])
    write_json(command, outcome.outputs)
