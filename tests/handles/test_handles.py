"""The value store, ``Stored[T]`` and ``handle_read``."""

import base64
from datetime import timedelta
from typing import Annotated

import pytest
from django.utils import timezone
from pydantic import Field

from handrail import ANY_USER, HandleStore, InputError, Stored, is_handle, tool
from handrail.handles import expiry
from handrail.models import Handle
from tests.wire import WIRE, ok, refused, run

reads = tool(permission=ANY_USER, operation="read")


@pytest.mark.parametrize("value", [None, "a\x00é", b"\xff\x00", {"z": 1, "a": [1.0, 10**30, True]}])
def test_a_value_comes_back_exactly(editor, value):
    store = HandleStore(editor)
    handle = store.store(value)
    assert is_handle(handle)
    assert repr(store.resolve(handle)) == repr(value)
    store.update(handle, "other")
    assert store.resolve(handle) == "other"
    store.delete(handle)
    assert handle not in store


@pytest.mark.parametrize("value", [object(), {1, 2}, float("nan"), timezone.now()])
def test_what_is_not_json_or_bytes_is_refused(editor, value):
    with pytest.raises((TypeError, ValueError)):
        HandleStore(editor).store(value)


def test_another_users_handle_does_not_exist(editor, contributor):
    handle, other = HandleStore(editor).store("mine"), HandleStore(contributor)
    assert handle not in other
    for attempt in (lambda: other.resolve(handle), lambda: other.update(handle, 1), lambda: other.resolve("junk")):
        with pytest.raises(InputError, match="does not exist"):
            attempt()
    other.delete(handle)
    assert HandleStore(editor).resolve(handle) == "mine"


def test_a_handle_lasts_seven_days_from_its_last_write(editor):
    store = HandleStore(editor)
    handle = store.store(1)
    Handle.objects.update(expires_at=timezone.now() + timedelta(hours=1))
    store.update(handle, 2)
    assert timedelta(days=6, hours=23) < Handle.objects.get().expires_at - timezone.now() <= timedelta(days=7)
    Handle.objects.update(expires_at=timezone.now())
    assert handle not in store


@pytest.mark.django_db(transaction=True)
def test_expired_handles_go_by_themselves_in_batches(editor, monkeypatch):
    store = HandleStore(editor)
    for number in range(5):
        store.store(number)
    Handle.objects.update(expires_at=timezone.now())
    monkeypatch.setattr(expiry, "BATCH", 3)
    monkeypatch.setattr(expiry, "_next_sweep", 0)
    store.store("live")
    assert Handle.objects.count() == 3
    store.store("live")
    assert Handle.objects.count() == 2


def test_the_limit_on_stored_bytes_names_itself(editor, settings):
    settings.HANDRAIL = {"MAX_STORED_BYTES": 5000}
    store = HandleStore(editor)
    handle = store.store(b"a" * 3000)
    store.update(handle, b"b" * 4000)
    with pytest.raises(InputError, match="MAX_STORED_BYTES"):
        store.store(b"c" * 2000)


def test_the_store_cannot_touch_a_draft(editor, article):
    handle = ok(editor, "entity_load", type="blog.article", id=article.pk)["entity"]
    with pytest.raises(InputError):
        HandleStore(editor).update(handle, {})
    assert "field_get_value" in refused("input", editor, "handle_read", handle=handle).message


@reads
def export(length: int) -> Stored[list[int]]:
    """Make a long list."""
    return list(range(length))


@reads
def total(numbers: Stored[Annotated[list[int], Field(max_length=300)]]) -> int:
    """Add a list up."""
    return sum(numbers)


def test_a_stored_value_passes_between_tools_by_handle(editor):
    result = run(editor, export, length=250)
    handle = result.outputs["result"]
    assert handle in result.hints[0]
    assert ok(editor, total, numbers=handle) == {"result": sum(range(250))}
    assert total.definition(WIRE).input_schema["properties"]["numbers"].keys() == {"type", "description"}
    assert ok(editor, "handle_read", handle=handle, offset=200) == {
        "value": [*range(200, 250)],
        "total": 250,
        "next_offset": None,
    }


def test_a_stored_input_is_validated_and_must_be_a_handle(editor):
    refused("input", editor, total, numbers=ok(editor, export, length=301)["result"])
    assert "not a handle" in refused("input", editor, total, numbers=[1]).message


def test_stored_bytes_stay_bytes(editor):
    @reads
    def blob() -> Stored[bytes]:
        """Some bytes."""
        return b"\xfb\xff\x00"

    handle = ok(editor, blob)["result"]
    assert HandleStore(editor).resolve(handle) == b"\xfb\xff\x00"
    page = ok(editor, "handle_read", handle=handle, limit=2)
    assert (base64.b64decode(page["value"]), page["next_offset"]) == (b"\xfb\xff", 2)
