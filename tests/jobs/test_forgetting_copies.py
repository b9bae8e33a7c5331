"""``handrail forget`` reaches the results, downloads and stored values that calls have left behind."""

import pytest
from django.core.files.base import ContentFile

from blog.models import Tag
from handrail.entities.writes.downloads import download_url, open_download
from handrail.handles.store import HandleStore, store_encrypted
from handrail.models import Handle
from handrail.notes import Slot
from handrail.tools import Caller, Context, Invoker
from tests.entities.history.test_erasure import handrail
from tests.jobs.conftest import deliver
from tests.wire import ref


@pytest.fixture
def tag():
    return Tag.objects.create(name="MARK")


def test_a_repeat_runs_nothing_and_no_longer_tells_the_values(agent, tag):
    (other := Slot("other")).write("kept", 60)
    call = {"entity": ref(tag), "idempotency_key": "once"}
    assert "MARK" in str(agent.call("entity_delete", **call))
    assert "results: 1" in handrail("forget", ref(tag))
    repeat = str(agent.call("entity_delete", **call))
    assert "MARK" not in repeat
    assert "Nothing ran again" in repeat
    assert other.read() == "kept"


def test_a_job_keeps_its_status_and_loses_its_result(agent, tag):
    Tag.objects.bulk_create(Tag(name=f"MARK {number}") for number in range(5))
    job = agent.start("entity_delete", type="blog.tag", filters={"name__icontains": "MARK"})
    deliver()
    assert "MARK" in str(agent.status(job))
    handrail("forget", ref(tag))
    status = agent.status(job)
    assert (status["status"], status["result"]) == ("completed", {})


def test_downloads_and_the_rest_of_a_reply_are_deleted(agent, editor, tag):
    url = download_url(Context(Caller(user=editor, invoker=Invoker("test"))), ContentFile(b"MARK", "a.txt"), "blog.tag")
    key = Handle.objects.get().pk
    assert str(key) in url
    agent.ok("entity_export", type="blog.tag", search="MARK")
    store_encrypted(editor, ["MARK"])
    assert "downloads: 2" in handrail("forget", ref(tag))
    assert open_download(editor, key) is None
    assert not Handle.objects.exists()


def test_only_the_stored_values_that_name_the_row_are_deleted(editor, tag):
    store = HandleStore(editor)
    values = [{"ref": ref(tag)}, f"{ref(tag)},MARK".encode(), {"ref": f"{ref(tag)}0"}, "Other work"]
    handles = [*map(store.store, values)]
    handrail("forget", ref(tag))
    assert [handle in store for handle in handles] == [False, False, True, True]
