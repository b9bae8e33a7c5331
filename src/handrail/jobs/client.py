"""``ctx.client`` inside a job."""

import hashlib
import json
import logging
import threading
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from django.db import Error, connections
from django.utils import timezone
from django.utils.functional import Promise

from handrail.conf import setting
from handrail.jobs import store
from handrail.jobs.formats import dump_question, load_answer, seal, unseal
from handrail.jobs.heartbeats import Progress, heartbeat_of
from handrail.tools import Client, Result
from handrail.tools.client import Ability, Question, Unanswered, Unsupported

BEAT_SECONDS = 0.5
logger = logging.getLogger("handrail")


class Stopped(BaseException):
    """The job has been cancelled or given up. It is no ``Exception``, so that it ends and undoes the call."""


def _key_of(question: Question, earlier: Collection[str]) -> str:
    text = json.dumps(dump_question(question), sort_keys=True)
    key = first = question.key or hashlib.sha256(text.encode()).hexdigest()[:24]
    while key in earlier:
        key = f"{first}-{len(earlier)}" if key == first else f"{key}-"
    return key


def questions_column(answered: Iterable[tuple[Question, Any]]) -> bytes:
    """Return a new job's ``questions``, with the answers that its call has had already."""
    answers: dict[str, Any] = {}
    for question, answer in answered:
        answers[_key_of(question, answers)] = answer
    return seal({"asked": {}, "answers": answers})


class JobClient(Client):
    """This client keeps a job's progress and questions for whoever asks about the job, and notices a cancel."""

    has_time = True

    def __init__(self, job: Any) -> None:
        self.job, self.heartbeat = job, heartbeat_of(job)
        self.abilities: Collection[str] = ()
        self.latest = Progress()
        self._must_stop = False
        self._asked: list[str] = []

    def supports(self, ability: Ability) -> bool:
        return ability in self.abilities

    def _answers(self) -> dict[str, Any]:
        return dict(unseal(self.job.questions)["answers"]) if self.job.questions else {}

    def ask(self, question: Question) -> Any:
        self._asked.append(key := _key_of(question, self._asked))
        if key in (answers := self._answers()):
            return load_answer(question, answers[key])
        raise Unanswered({key: question}) if self.supports(question.ability) else Unsupported(question.ability)

    def start_run(self) -> None:
        """Forget the questions of a run that has been rolled back."""
        self._asked.clear()

    def wait_for(self, questions: dict[str, Question]) -> None:
        state = {"asked": {key: dump_question(each) for key, each in questions.items()}, "answers": self._answers()}
        store.held_by(self.job).update(status="input_required", questions=seal(state), updated_at=timezone.now())

    def check_cancelled(self) -> None:
        if self._must_stop:
            raise Stopped

    def progress(self, done: float, total: float | None = None, message: str | Promise = "") -> None:
        self.check_cancelled()
        stage = "".join(filter(str.isprintable, str(message)[:255]))
        self.latest = Progress(float(done), None if total is None else float(total), stage)

    def complete(self, result: Result[dict[str, Any]]) -> None:
        """Store the result in the work's own transaction, so that both are committed or neither."""
        total = self.latest.total
        final = Progress(self.latest.done if total is None else total, total)._asdict()
        held = store.held_by(self.job)
        if self.heartbeat.is_asked_to_stop() or not store.end(
            self.job, "completed", only=held, outcome=result, **final
        ):
            raise Stopped

    @contextmanager
    def beating(self) -> Iterator[None]:
        """Send heartbeats from a thread, whose database connection is outside the job's transaction."""
        ended = threading.Event()

        def beat() -> None:
            while not ended.wait(min(BEAT_SECONDS, setting("JOB_SILENCE_SECONDS") / 4)):
                try:
                    self._must_stop |= not self.heartbeat.send(self.latest)
                except (Error, OSError):
                    logger.warning("The progress of job %s was not recorded", self.job.pk, exc_info=True)
                    connections.close_all()
            connections.close_all()

        (thread := threading.Thread(target=beat, name="handrail-heartbeat", daemon=True)).start()
        try:
            if self.heartbeat.is_asked_to_stop():
                raise Stopped
            yield
        finally:
            ended.set()
            thread.join()
