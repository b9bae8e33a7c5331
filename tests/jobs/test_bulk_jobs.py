"""A ready-made write of many rows, a long export and a large approval become jobs."""

import json

import jsonschema
import pytest
from django.db.models.signals import post_save

from blog.models import Article, Tag
from handrail import entities, tokens
from handrail.agents import Toolbox
from handrail.models import Edit, Handle, Job, Proposal
from tests.jobs.conftest import Agent, deliver
from tests.wire import exposed


def csv(count):
    return "name\n" + "".join(f"tag {number}\n" for number in range(count))


def finished(agent, tool, **arguments):
    schema = agent.tools()[tool]["outputSchema"]
    jsonschema.validate(outputs := agent.ok(tool, **arguments), schema)
    assert agent.status(outputs["job"])["status"] == "queued"
    deliver()
    status = agent.status(outputs["job"])
    assert status["status"] == "completed", status
    jsonschema.validate(status["result"], schema)
    return status["result"]


def test_a_few_rows_are_saved_in_the_request(agent):
    assert agent.ok("entity_import", type="blog.tag", text=csv(3), create=True)["created"] == 3
    assert not Job.objects.exists()


def test_an_import_a_delete_and_their_undo_are_jobs(agent):
    assert finished(agent, "entity_import", type="blog.tag", text=csv(5), create=True)["created"] == 5
    assert {*Edit.objects.values_list("credential", "client", "invoker")} == {("laptop", "wire", "mcp_server")}
    change = finished(agent, "entity_delete", type="blog.tag", all=True)["change"]
    assert not Tag.objects.exists()
    assert finished(agent, "entity_undo", change=change)["saved"]
    assert Tag.objects.count() == 5


@pytest.fixture
def articles(editor):
    rows = [Article(title=f"No. {n}", slug=f"no-{n}", body="Text.", author=editor.author) for n in range(4)]
    Article.objects.bulk_create(rows)


def test_a_bulk_edit_is_a_job_by_itself_and_among_steps(agent, articles):
    edit = {"type": "blog.article", "all": True, "values": {"notes": "One."}}
    assert finished(agent, "entity_update_many", **edit)["count"] == 4
    steps = [
        {"tool": "entity_import", "arguments": {"type": "blog.tag", "text": csv(1), "create": True}},
        {"tool": "entity_update_many", "arguments": edit | {"values": {"notes": "Two."}}},
    ]
    assert finished(agent, "run_steps", steps=steps)["saved"]
    assert ({*Article.objects.values_list("notes", flat=True)}, Tag.objects.count()) == ({"Two."}, 1)


def test_a_repeat_with_the_key_gives_the_same_job_until_that_has_failed(agent):
    arguments = {"type": "blog.tag", "text": csv(5), "create": True, "idempotency_key": "one"}
    first = agent.start("entity_import", **arguments)
    assert agent.start("entity_import", **arguments) == first
    assert agent.call("entity_import", **arguments | {"text": csv(6)})["isError"]
    agent.ok("job_cancel", job=first)
    second = agent.start("entity_import", **arguments)
    deliver()
    assert first != second == agent.start("entity_import", **arguments)
    assert (agent.status(second)["result"]["created"], Edit.objects.count()) == (5, 5)


def test_an_import_past_the_limit_is_refused_without_a_job(agent, settings):
    settings.HANDRAIL = {"JOB_ROWS": 3, "MAX_JOB_ROWS": 6, "MAX_LIST_LENGTH": 5}
    refusal = agent.call("entity_import", type="blog.tag", text=csv(7), create=True)
    assert "6 rows (MAX_JOB_ROWS)" in refusal["content"][0]["text"]
    assert not Job.objects.exists()
    assert finished(agent, "entity_import", type="blog.tag", text=csv(6), create=True)["created"] == 6


def test_an_import_that_needs_approval_has_a_lower_limit(agent, settings):
    settings.HANDRAIL = {"JOB_ROWS": 3, "MAX_LIST_LENGTH": 5}
    with exposed(Tag, write=True, approval=True):
        job = agent.start("entity_import", type="blog.tag", text=csv(6), create=True)
        deliver()
        assert "a proposal may have 5 rows" in json.dumps(agent.status(job))
        assert not Proposal.objects.exists()
        assert finished(agent, "entity_import", type="blog.tag", text=csv(5), create=True)["approval_url"]


@pytest.fixture
def _small_parts(monkeypatch):
    for module in ("imports.plan", "imports.spools", "catalogue.importing"):
        monkeypatch.setattr(f"handrail.entities.{module}.LINES_AT_ONCE", 2)


@pytest.mark.usefixtures("_small_parts")
def test_an_import_in_several_parts_is_one_change(agent, tags):
    text = "id,name\n" + "".join(f"{tag.pk},{tag.name}s\n" for tag in tags) + ",one\n,two\n"
    job = agent.start("entity_import", type="blog.tag", text=text + ",coasts\n", key=["id"], create=True)
    deliver()
    assert "line 7" in agent.status(job)["error"]
    assert Tag.objects.count() == 3
    result = finished(agent, "entity_import", type="blog.tag", text=text, key=["id"], create=True)
    assert (result["created"], result["updated"], result["can_undo"]) == (2, 3, True)
    finished(agent, "entity_undo", change=result["change"])
    assert sorted(Tag.objects.values_list("name", flat=True)) == ["coast", "science", "transport"]


def test_a_job_that_is_given_up_as_it_works_commits_nothing(agent):
    def give_up(**kwargs):
        Job.objects.update(run=None)

    agent.start("entity_import", type="blog.tag", text=csv(5), create=True)
    post_save.connect(give_up, Tag)
    deliver()
    assert (Tag.objects.count(), Edit.objects.count(), Job.objects.get().status) == (0, 0, "cancelled")


def test_a_long_export_is_made_by_a_job_and_kept_encrypted(editor):
    Tag.objects.bulk_create(Tag(name=f"tag {number}") for number in range(61))
    agent = Agent(secret := tokens.issue(editor)[1])
    url = finished(agent, "entity_export", type="blog.tag")["url"]
    assert url.startswith("http://testserver/")
    Tag.objects.all().delete()
    file = agent.browser.get(url, headers={"Authorization": f"Bearer {secret}"}).getvalue()
    assert (len(file.splitlines()), b"tag 60" in file) == (62, True)
    assert {bytes(part.data)[:5] for part in Handle.objects.filter(kind="export part")} == {b"gAAAA"}


@pytest.fixture
def proposal_url(agent):
    with exposed(Tag, write=True, approval=True):
        yield finished(agent, "entity_import", type="blog.tag", text=csv(5), create=True)["approval_url"]


def test_a_large_approval_is_one_job_however_often_it_is_clicked(client, editor, proposal_url):
    client.force_login(editor)
    for _ in range(2):
        page = client.post(proposal_url, {"decision": "approve"}, follow=True)
    assert "Waiting for a worker" in page.text
    assert (Tag.objects.count(), Job.objects.filter(status="queued").count()) == (0, 1)
    deliver()
    assert (Tag.objects.count(), Proposal.objects.get().decided_by) == (5, "editor")
    assert "Approved and saved." in client.get("/admin/handrail/job/").text


@pytest.mark.parametrize("right", ["is_superuser", "is_active"])
def test_an_approver_who_has_lost_the_right_is_refused(client, admin_user, proposal_url, right):
    client.force_login(admin_user)
    client.post(proposal_url, {"decision": "approve"})
    type(admin_user).objects.filter(pk=admin_user.pk).update(**{right: False})
    deliver()
    assert (Tag.objects.count(), Proposal.objects.get().status) == (0, "waiting")
    admin_user.save()
    assert "errornote" in client.get(proposal_url).text


def test_an_agent_in_the_sites_own_process_gets_a_job(editor):
    toolbox = Toolbox(editor, entities.TOOLS)
    job = toolbox.call("entity_import", {"type": "blog.tag", "text": csv(5), "create": True}).outputs["job"]
    deliver()
    assert toolbox.call("job_status", {"job": job}).outputs["result"]["created"] == 5


def test_the_list_of_ready_made_tools_stays_short_with_workers(admin_user):
    listed = Agent(tokens.issue(admin_user)[1]).tools()
    assert len(json.dumps([listed[tool.name] for tool in entities.TOOLS], separators=(",", ":"))) < 30_000
