"""A job runs inside the site's middleware, for the tenant of the call that started it."""

import pytest

from blog.models import Tag
from handrail import tokens
from handrail.models import Job
from tests.jobs.conftest import Agent, deliver
from tests.jobs.workers import DATABASE_TASKS
from tests.mcp.oauth.logins import App, call

pytestmark = pytest.mark.django_db(transaction=True)

EVERY_TAG = {"type": "blog.tag", "all": True}


@pytest.fixture(autouse=True)
def _workers(settings):
    settings.TASKS, settings.HANDRAIL = DATABASE_TASKS, {"JOB_ROWS": 0}


@pytest.mark.parametrize(
    ("middleware", "options"),
    [
        ("by_session", {}),
        ("by_host", {"HTTP_HOST": "north.example.org"}),
        ("by_path", {"path": "/north/mcp"}),
        ("by_header", {"HTTP_X_TENANT": "north"}),
        ("by_anything", {"HTTP_TENANT": "north"}),
        ("by_anything", {"HTTP_X_API_KEY": "north"}),
        ("by_anything", {"HTTP_COOKIE": "tenant=north"}),
        ("by_anything", {"path": "/mcp?tenant=north"}),
    ],
)
def test_a_job_deletes_only_its_tenants_rows(use, editor, settings, middleware, options):
    use(middleware)
    settings.ALLOWED_HOSTS = ["*"]
    agent = Agent(tokens.issue(editor, session={"tenant": "north"})[1], **options)
    job = agent.start("entity_delete", **EVERY_TAG)
    deliver()
    assert agent.status(job)["status"] == "completed"
    assert [tag.name for tag in Tag.objects.all()] == ["south pier"]


def test_a_guard_that_has_closed_since_stops_the_job(use, editor):
    agent = Agent(tokens.issue(editor, session={})[1])
    agent.start("entity_delete", **EVERY_TAG)
    use("frozen_admin")
    deliver()
    assert (Job.objects.get().status, Tag.objects.count()) == ("failed", 2)


@pytest.mark.parametrize(("ending", "left"), [("refresh", 0), ("revoke", 2)])
def test_a_job_outlasts_a_refresh_of_its_grant_and_not_its_end(use, editor, ending, left):
    app = App.registered(editor)
    pair = app.log_in()
    assert "job" in call(pair["access_token"], "entity_delete", **EVERY_TAG).json()["result"]["structuredContent"]
    app.refresh(pair) if ending == "refresh" else app.post("revoke", token=pair["refresh_token"])
    deliver()
    assert Tag.objects.count() == left
