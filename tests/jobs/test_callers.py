"""A worker makes a job's call as its caller made it, or refuses."""

from datetime import timedelta, timezone
from threading import Thread
from zoneinfo import ZoneInfo

import pytest
from django.contrib.auth.models import User, UserManager
from django.db import connection, connections, transaction
from django.db.models.signals import post_save
from django.test.utils import override_script_prefix
from django.utils.timezone import override
from django_tasks_db.models import DBTaskResult

from blog.models import Tag
from handrail import entities, tokens
from handrail.agents import Toolbox
from handrail.jobs.formats import unseal
from handrail.models import Job
from tests.jobs import site
from tests.jobs.conftest import TASKS, Agent, deliver


def result_of(toolbox, job):
    deliver()
    return toolbox.call("job_status", {"job": job}).outputs["result"]["result"]


@pytest.mark.parametrize(("zone", "offset"), [(ZoneInfo("Asia/Tokyo"), 9), (timezone(timedelta(hours=-3)), -3)])
def test_the_callers_time_zone_and_script_prefix_hold(editor, zone, offset):
    toolbox = Toolbox(editor, site.server)
    with override(zone), override_script_prefix("/shop/"):
        job = toolbox.call("describe_surroundings", {}).outputs["job"]
    assert result_of(toolbox, job) == [f"{offset:+03}00", "/shop/admin/"]


def test_a_user_whom_the_manager_now_hides_is_refused(agent, monkeypatch):
    job = agent.start("add_tag_slowly", name="tides")
    with monkeypatch.context() as patch:
        patch.setattr(UserManager, "get_queryset", lambda self: User._base_manager.none())
        deliver()
    assert ("no longer exists" in agent.status(job)["error"], Tag.objects.count()) == (True, 0)


def test_a_job_does_not_keep_the_callers_token(editor):
    Agent(secret := tokens.issue(editor)[1]).start("describe_job")
    assert secret not in str(unseal(Job.objects.get().call))


def test_a_rollback_of_the_call_leaves_no_job_and_frees_its_key(editor):
    toolbox = Toolbox(editor, entities.TOOLS)
    arguments = {"type": "blog.tag", "text": "name\na\nb\nc\nd", "create": True, "idempotency_key": "one"}
    with transaction.atomic():
        first = toolbox.call("entity_import", arguments).outputs["job"]
        transaction.set_rollback(True)
    assert (Job.objects.count(), DBTaskResult.objects.count()) == (0, 0)
    assert toolbox.call("entity_import", arguments).outputs["job"] != first


@pytest.mark.skipif(connection.vendor == "sqlite", reason="The repeat would wait for the job's write lock.")
def test_a_repeat_with_the_key_while_the_job_works_gives_that_job(agent):
    arguments = {"type": "blog.tag", "text": "name\na\nb\nc\nd", "create": True, "idempotency_key": "one"}
    seen = []

    def repeat():
        seen.append((again := agent.start("entity_import", **arguments), agent.status(again)["status"]))
        connections.close_all()

    def meanwhile(**kwargs):
        (thread := Thread(target=repeat)).start()
        thread.join()

    job = agent.start("entity_import", **arguments)
    post_save.connect(meanwhile, Tag)
    deliver()
    assert ({*seen}, Tag.objects.count(), Job.objects.count()) == ({(job, "working")}, 4, 1)


def test_callers_without_a_connection_id_are_not_taken_for_one_connection(editor):
    job = Toolbox(editor, site.server).call("add_tag_slowly", {"name": "tides"}).outputs["job"]
    narrow = Toolbox(editor, entities.TOOLS)
    for name in ("job_status", "job_cancel"):
        assert "no such job" in narrow.call(name, {"job": job}).message
    assert result_of(Toolbox(editor, site.server), job) == Tag.objects.get().pk


def test_a_tasks_every_reply_names_the_server(editor):
    agent = Agent(tokens.issue(editor, session={})[1], capabilities=TASKS)
    task = (created := agent.call("describe_job"))["taskId"]
    replies = [agent.task(method, task, inputResponses={}) for method in ("get", "update", "cancel")]
    for reply in (created, *replies):
        assert reply["_meta"]["io.modelcontextprotocol/serverInfo"]["name"] == "working"
