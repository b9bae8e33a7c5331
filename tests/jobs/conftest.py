import pytest
from django.test import override_settings
from django_tasks_db.models import DBTaskResult

from blog.models import Tag
from handrail import tokens
from tests.jobs.workers import DATABASE_TASKS
from tests.mcp.clients import Wire
from tests.wire import exposed

TASKS = {"extensions": {"io.modelcontextprotocol/tasks": {}}}


class Agent(Wire):
    def ok(self, tool, /, **arguments):
        result = self.call(tool, **arguments)
        assert not result["isError"], result
        return result["structuredContent"]

    def start(self, tool, /, **arguments):
        return self.ok(tool, **arguments)["job"]

    def status(self, job):
        return self.ok("job_status", job=job)

    def task(self, method, task, **params):
        return self.result(f"tasks/{method}", headers={"Mcp-Name": task}, taskId=task, **params)


def deliver():
    """Do in this process what a worker does with each task that was ever enqueued, so each is delivered again."""
    for row in DBTaskResult.objects.order_by("enqueued_at"):
        row.task.call(*row.task_result.args)


@pytest.fixture(autouse=True, scope="module")
def _urls():
    with override_settings(ROOT_URLCONF="tests.jobs.site"):
        yield


@pytest.fixture(autouse=True)
def _site(settings, transactional_db):
    settings.TASKS, settings.HANDRAIL = DATABASE_TASKS, {"JOB_ROWS": 3}
    with exposed(Tag, write=True, delete=True):
        yield


@pytest.fixture
def agent(editor):
    return Agent(tokens.issue(editor, name="laptop", session={})[1])
