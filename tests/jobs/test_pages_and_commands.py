"""People follow and cancel jobs in the admin and on the command line."""

import json
from io import StringIO

import pytest
from django.core.management import CommandError, call_command

from blog.models import Tag
from handrail.models import Job
from tests.jobs.conftest import deliver

PAGE = "/admin/handrail/job/"


def handrail(*arguments):
    call_command("handrail", *arguments, stdout=(out := StringIO()), stderr=(err := StringIO()))
    return out.getvalue(), err.getvalue()


def test_the_page_shows_and_cancels_only_ones_own_jobs(agent, client, editor, contributor):
    job = agent.start("add_tag_slowly", name="tides")
    client.force_login(contributor)
    assert "Add tag slowly" not in client.post(PAGE, {"cancel": job}, follow=True).text
    client.force_login(editor)
    assert "Waiting for a worker" in client.get(PAGE).text
    assert "Cancelled" in client.post(PAGE, {"cancel": job}, follow=True).text


def test_a_long_call_on_the_command_line_runs_there_with_a_bar(editor):
    arguments = {"type": "blog.tag", "text": "name\na\nb\nc\nd", "create": True}
    out, err = handrail("call", "entity_import", "--user=editor", "--json", json.dumps(arguments))
    assert (json.loads(out)["created"], Job.objects.count()) == (4, 0)
    assert f"[{'#' * 22:<30}]  75% Row 4 of 4\n" in err


def test_the_command_lists_follows_and_cancels(agent):
    first, second = (agent.start("add_tag_slowly", name=name) for name in ("tides", "sands"))
    handrail("jobs", first, "--cancel")
    deliver()
    listed = {each["job"]: each["status"] for each in json.loads(handrail("jobs", "--json")[0])}
    assert listed == {first: "cancelled", second: "completed"}
    assert json.loads(handrail("jobs", second)[0]) == {"result": Tag.objects.get().pk}
    with pytest.raises(CommandError, match="Cancelled"):
        handrail("jobs", first)
