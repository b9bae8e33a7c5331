"""A client with the tasks extension follows a job as a task."""

import pytest

from blog.models import Tag
from handrail import tokens
from tests.jobs.conftest import TASKS, Agent, deliver
from tests.mcp.clients import details


@pytest.fixture
def tasker(editor):
    return Agent(tokens.issue(editor, session={})[1], capabilities=TASKS | {"sampling": {}})


def test_a_long_import_is_a_task_with_the_tools_own_result(tasker):
    arguments = {"type": "blog.tag", "text": "name\na\nb\nc\nd", "create": True, "idempotency_key": "one"}
    task = tasker.call("entity_import", **arguments)
    assert (task["resultType"], task["status"], task["statusMessage"]) == ("task", "working", "Waiting for a worker.")
    deliver()
    assert tasker.call("entity_import", **arguments)["taskId"] == task["taskId"]
    assert tasker.task("get", task["taskId"])["result"]["structuredContent"]["created"] == Tag.objects.count() == 4


def test_a_tools_failure_is_a_result_as_it_is_in_a_request(tasker):
    task = tasker.call("describe_job", text="wrong")["taskId"]
    deliver()
    ended = tasker.task("get", task)
    assert ended["status"] == "completed"
    assert details(ended["result"])["errors"] == [{"path": "text", "message": "Send another text."}]


def test_another_user_finds_no_task(tasker, contributor):
    task, other = tasker.call("describe_job")["taskId"], Agent(tokens.issue(contributor)[1], capabilities=TASKS)
    for method in ("get", "update", "cancel"):
        assert other.error(f"tasks/{method}", headers={"Mcp-Name": task}, taskId=task)["code"] == -32602
    assert tasker.task("get", task)["status"] == "working"


def answers(requests, text):
    return {key: {"role": "assistant", "model": "m", "content": {"type": "text", "text": text}} for key in requests}


def test_answers_from_before_and_during_the_job_reach_it(tasker):
    asked = tasker.call("ask_around_a_job")["inputRequests"]
    task = tasker.result("tools/call", name="ask_around_a_job", inputResponses=answers(asked, "one"))["taskId"]
    deliver()
    asked = tasker.task("get", task)["inputRequests"]
    assert [each["params"]["messages"][0]["content"]["text"] for each in asked.values()] == ["Second?"]
    tasker.task("update", task, inputResponses=answers(asked, "two"))
    deliver()
    assert tasker.task("get", task)["result"]["structuredContent"] == {"result": ["one", "two"]}
