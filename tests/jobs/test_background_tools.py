"""A tool with ``background`` is stored, and run once by a worker, with the rights that its caller has then."""

import json
from datetime import timedelta

import pytest
from django.contrib.auth.models import Permission
from django.utils import timezone
from django_tasks_db.models import DBTaskResult

from blog.models import Tag
from handrail import ANY_USER, DefinitionError, tokens, tool
from handrail.handles.expiry import purge
from handrail.mcp.auth import authenticators
from handrail.models import Job, Token, ToolConfiguration
from tests.jobs import site
from tests.jobs.conftest import Agent, deliver


def test_the_call_gives_a_job_and_the_worker_its_result(agent):
    job = agent.start("add_tag_slowly", name="tides")
    assert (agent.status(job)["status"], Tag.objects.count()) == ("queued", 0)
    deliver()
    assert agent.status(job) == {
        "status": "completed",
        "done": 4,
        "total": 4,
        "result": {"result": Tag.objects.get().pk},
    }


def test_a_job_that_is_delivered_twice_applies_once(agent):
    agent.start("add_tag_slowly", name="tides")
    deliver()
    Tag.objects.all().delete()
    deliver()
    assert not Tag.objects.exists()


def test_wrong_arguments_and_a_missing_permission_make_no_job(agent, contributor):
    assert agent.call("add_tag_slowly")["isError"]
    assert Agent(tokens.issue(contributor)[1]).call("add_tag_slowly", name="tides")["isError"]
    assert not Job.objects.exists()


def test_the_worker_has_the_callers_session_keys_and_the_servers_locks(editor):
    agent = Agent(tokens.issue(editor, session={"shop": "north"})[1])
    job = agent.start("describe_locked")
    deliver()
    reply = agent.call("job_status", job=job)
    assert reply["structuredContent"]["result"]["result"] == {"user": "editor", "shop": "north", "text": "locked"}
    assert {"type": "image", "data": "/wA=", "mimeType": "image/png"} in reply["content"]


def test_a_tools_failure_is_the_jobs(agent):
    job = agent.start("describe_job", text="wrong")
    deliver()
    assert agent.status(job) == {"status": "failed", "done": 0, "total": None, "error": "text: Send another text."}


def take_permission(user):
    user.groups.get().permissions.remove(Permission.objects.get(codename="add_tag"))


@pytest.mark.parametrize(
    ("lose", "words"),
    [
        (take_permission, "blog.add_tag"),
        (lambda user: type(user).objects.update(is_active=False), "active"),
        (lambda user: tokens.revoke(Token.objects.all()), "has ended"),
        (lambda user: Token.objects.update(read_only=True), "read-only"),
        (lambda user: Token.objects.update(tools=["job_status"]), "limited"),
        (lambda user: ToolConfiguration(tool="add_tag_slowly", server="working", enabled=False).save(), "no longer"),
    ],
)
def test_a_caller_who_has_lost_the_right_is_refused(agent, editor, lose, words):
    job = agent.start("add_tag_slowly", name="tides")
    lose(editor)
    deliver()
    ToolConfiguration.objects.all().delete()
    type(editor).objects.update(is_active=True)
    Token.objects.update(revoked_at=None, session={})
    status = agent.status(job)
    assert (status["status"], Tag.objects.count()) == ("failed", 0)
    assert words in status["error"]


def test_a_cancelled_job_never_runs_and_an_ended_one_stays(agent):
    first, second = (agent.start("add_tag_slowly", name=name) for name in ("tides", "sands"))
    assert agent.ok("job_cancel", job=first)["status"] == "cancelled"
    deliver()
    assert agent.ok("job_cancel", job=second)["status"] == "completed"
    assert Tag.objects.get().name == "sands"


def test_a_job_belongs_to_its_user_tenant_and_limits(agent, editor, contributor):
    job = agent.start("add_tag_slowly", name="tides")
    strangers = [
        tokens.issue(contributor, session={}),
        tokens.issue(editor, session={"shop": "south"}),
        tokens.issue(editor, session={}, tools=["job_status", "job_cancel"]),
    ]
    for _, secret in strangers:
        for name in ("job_status", "job_cancel"):
            assert "no such job" in Agent(secret).call(name, job=job)["content"][0]["text"]
    assert agent.call("job_status", job="7")["isError"]
    assert Agent(tokens.issue(editor, session={})[1]).status(job)["status"] == "queued"


def test_arguments_and_results_are_encrypted_and_expire(agent):
    job = agent.start("describe_job", text="confidential")
    stored = [bytes(Job.objects.get().call), json.dumps(DBTaskResult.objects.get().args_kwargs).encode()]
    deliver()
    assert Job.objects.get().call is None
    stored.append(bytes(Job.objects.get().result))
    assert [data[:5] for data in stored] == [b"gAAAA", b'{"arg', b"gAAAA"]
    assert not any(b"confidential" in data for data in stored)
    Job.objects.update(expires_at=timezone.now())
    assert agent.call("job_status", job=job)["isError"]
    purge()
    assert not Job.objects.exists()


def test_a_job_that_no_worker_takes_fails_and_never_runs(agent):
    job = agent.start("add_tag_slowly", name="tides")
    Job.objects.update(updated_at=timezone.now() - timedelta(hours=2))
    assert "No worker" in agent.status(job)["error"]
    deliver()
    assert not Tag.objects.exists()


def test_a_backend_that_refuses_the_task_fails_the_job(agent, settings):
    import handrail.jobs.tasks  # noqa: F401 - as a process that has enqueued before

    settings.TASKS = {"default": settings.TASKS["default"] | {"QUEUES": ["mail"]}}
    assert "did not take" in agent.status(agent.start("add_tag_slowly", name="tides"))["error"]


def test_a_user_has_only_so_many_unfinished_jobs(agent, settings):
    settings.HANDRAIL = {"MAX_OPEN_JOBS": 1}
    agent.start("describe_job")
    assert "MAX_OPEN_JOBS" in agent.call("describe_job")["content"][0]["text"]


def test_without_workers_it_runs_in_the_request_and_still_has_a_job(agent, settings):
    settings.TASKS = {}
    outputs = agent.ok("add_tag_slowly", name="tides")
    assert outputs["result"] == Tag.objects.get().pk
    assert agent.status(outputs["job"])["result"] == {"result": outputs["result"]}


def test_a_caller_who_could_not_follow_a_job_gets_the_result(editor):
    limited = Agent(tokens.issue(editor, tools=["add_tag_slowly"])[1])
    assert limited.ok("add_tag_slowly", name="tides") == {"result": Tag.objects.get().pk}
    assert site.add_tag_slowly.run(editor, {"name": "sands"}).outputs == {"result": Tag.objects.get(name="sands").pk}
    assert not Job.objects.exists()


def test_a_call_whose_authenticator_may_set_a_tenant_stays_in_its_request(editor, monkeypatch):
    monkeypatch.setattr(site.server, "auth", authenticators(lambda request: editor, "The test"))
    assert Agent().ok("add_tag_slowly", name="tides") == {"result": Tag.objects.get().pk}


def test_a_tool_cannot_have_an_output_named_job():
    from typing_extensions import TypedDict

    def hire() -> TypedDict("Hired", {"job": int}):
        """Hire."""

    with pytest.raises(DefinitionError, match="Rename"):
        tool(permission=ANY_USER, operation="read", background=True)(hire)
