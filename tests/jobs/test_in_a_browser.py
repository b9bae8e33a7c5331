"""A person watches an approval and their other jobs in the admin."""

import pytest

from blog.models import Tag
from handrail.jobs import store
from handrail.jobs.heartbeats import Progress, heartbeat_of
from handrail.models import Job
from tests.browsers import log_in, look_at
from tests.jobs.conftest import deliver
from tests.wire import exposed

pytestmark = pytest.mark.browser


def test_an_approver_watches_the_job_and_cancels_it(page, live_server, agent):
    with exposed(Tag, write=True, approval=True):
        job = agent.start("entity_import", type="blog.tag", text="name\na\nb\nc\nd", create=True)
        agent.start("describe_job", text="wrong")
        deliver()
        log_in(page, live_server.url, "editor")
        page.goto(agent.status(job)["result"]["approval_url"].replace("http://testserver", live_server.url))
        page.get_by_role("button", name="Approve").click()
        page.get_by_text("Waiting for a worker").wait_for()

        approval = store.claim(str(Job.objects.get(status="queued").pk))
        heartbeat_of(approval).send(Progress(3, 4, "Row 3 of 4"))
        page.wait_for_selector("progress[value='75']")  # The page reloads by itself.
        look_at(page, "approval-job")
        page.goto(f"{live_server.url}/admin/handrail/job/")
        look_at(page, "jobs")
        page.click("[value=Cancel]")
        page.get_by_text("Cancelled").wait_for()
    assert not Tag.objects.exists()
