"""A write that is sent again after a lost reply."""

from datetime import timedelta
from decimal import Decimal

import pytest
from django.contrib import admin
from django.db.models import F
from django.utils import timezone

from blog.models import Article, Tag
from handrail import entities, tokens
from handrail.handles.expiry import purge
from handrail.jobs import job_cancel
from handrail.models import Edit, Note, Proposal
from handrail.tools import registry
from tests.entities.admins import fresh
from tests.entities.writes.test_parallel import at_once, call
from tests.servers import serve
from tests.wire import WIRE, exposed, ok, ref, refused, run


@pytest.fixture(autouse=True)
def writable_tags():
    with exposed(Tag, write=True):
        yield


def raise_price(article, **more):
    return {"entity": ref(article), "values": {"price": {"add": 10}}, **more}


def create(name, **more):
    new = {"tool": "entity_new", "arguments": {"type": "blog.tag", "values": {"name": name}}}
    return {"steps": [new, {"tool": "entity_save", "arguments": {"entity": {"$from": "0.entity"}}}], **more}


def test_every_ready_made_write_takes_a_key():
    for tool in {*entities.TOOLS} - {job_cancel}:
        assert ("idempotency_key" in tool.definition(WIRE).input_schema["properties"]) == (tool.operation != "read")


def test_a_repeat_with_the_key_gives_the_first_result_and_does_nothing(editor, article):
    first = ok(editor, "entity_save", **raise_price(article, idempotency_key="a"))
    again = run(editor, "entity_save", **raise_price(article, idempotency_key="a"))
    assert (again.outputs, fresh(article).price, Edit.objects.count()) == (first, Decimal("11.50"), 1)
    assert "Nothing ran again" in again.hints[0]

    assert "notices" not in ok(editor, "entity_save", **raise_price(article, idempotency_key="b"))
    assert fresh(article).price == Decimal("21.50")


def test_a_change_to_a_draft_and_an_action_are_made_once(administer, editor, article):
    @admin.action
    def surcharge(model_admin, request, rows):
        rows.update(price=F("price") + 1)

    administer(Article, fields=("price",), actions=[surcharge])
    handle = ok(editor, "field_set_value", entity=ref(article), field="price", value=2)["entity"]
    for _ in range(2):
        ok(editor, "field_set_value", entity=handle, field="price", value={"add": 10}, idempotency_key="draft")
    ok(editor, "entity_save", entity=handle)
    for _ in range(2):
        ok(editor, "entity_action", action="surcharge", entities=[ref(article)], idempotency_key="action")
    assert fresh(article).price == 13


def test_a_repeated_create_makes_one_proposal(editor):
    with exposed(Tag, write=True, approval=True):
        urls = {ok(editor, "run_steps", **create("sea", idempotency_key=7))["approval_url"] for _ in range(2)}
    assert len(urls) == Proposal.objects.count() == 1


def test_a_key_with_other_arguments_or_another_tool_is_refused(editor, article):
    ok(editor, "entity_save", **raise_price(article, idempotency_key="a"))
    other = refused("input", editor, "entity_save", entity=ref(article), values={"price": 1}, idempotency_key="a")
    assert [problem.location for problem in other.errors] == ["idempotency_key"]
    refused("input", editor, "run_steps", **create("sea", idempotency_key="a"))
    assert fresh(article).price == Decimal("11.50")


def test_a_key_is_its_users_alone(editor, contributor, article):
    for user in (editor, contributor):
        ok(user, "entity_save", entity=ref(article), values={"title": user.username}, idempotency_key="a")
    assert fresh(article).title == "contributor"


def test_a_failure_and_a_dry_run_leave_the_key_free(editor):
    refused("input", editor, "run_steps", **create("", idempotency_key="a"))
    ok(editor, "run_steps", **create("sea", idempotency_key="a", dry_run=True))
    assert ok(editor, "run_steps", **create("sea", idempotency_key="a"))["saved"]
    assert Tag.objects.get().name == "sea"


@pytest.mark.parametrize("key", [["a"], True, "k" * 201])
def test_a_key_that_is_no_short_text_is_refused(editor, article, key):
    assert "at most 200" in refused("input", editor, "entity_save", **raise_price(article, idempotency_key=key)).message


def test_the_result_is_not_stored_readably_and_goes_after_a_day(editor, article):
    ok(editor, "entity_save", **raise_price(article, idempotency_key="a"))
    assert article.title.encode() not in bytes(Note.objects.get().data)
    Note.objects.update(expires_at=timezone.now() - timedelta(seconds=1))
    ok(editor, "entity_save", **raise_price(article, idempotency_key="a"))
    assert fresh(article).price == Decimal("21.50")
    Note.objects.update(expires_at=timezone.now() - timedelta(seconds=1))
    purge()
    assert not Note.objects.exists()


def test_a_key_outlives_a_new_secret_key(editor, article, settings):
    first = ok(editor, "entity_save", **raise_price(article, idempotency_key="a"))
    settings.SECRET_KEY_FALLBACKS, settings.SECRET_KEY = [settings.SECRET_KEY], "another"
    assert ok(editor, "entity_save", **raise_price(article, idempotency_key="a")) == first
    settings.SECRET_KEY_FALLBACKS = []
    refused("runtime", editor, "entity_save", **raise_price(article, idempotency_key="a"))
    assert fresh(article).price == Decimal("11.50")


def test_python_gets_an_instance_again(editor, article):
    arguments = {"entity": article, "values": {"price": {"add": 10}}, "idempotency_key": "a"}
    first, again = (registry["entity_save"].run(editor, arguments).outputs for _ in range(2))
    assert again == first
    assert again["entity"].price == fresh(article).price == Decimal("11.50")

    arguments = {"type": "blog.tag", "values": {"name": "sea"}, "idempotency_key": "b"}
    assert [registry["entity_new"].run(editor, arguments).outputs["entity"].name for _ in range(2)] == ["sea", "sea"]


def test_a_repeat_without_a_key_runs_again_and_says_so(editor, article):
    first = ok(editor, "entity_save", **raise_price(article))
    again = ok(editor, "entity_save", **raise_price(article))
    assert "notices" not in first
    assert first["change"] in again["notices"][0]
    assert fresh(article).price == Decimal("21.50")

    Edit.objects.update(at=timezone.now() - timedelta(minutes=11))
    assert "notices" not in ok(editor, "entity_save", **raise_price(article))


def test_a_second_proposal_without_a_key_says_so(editor, article):
    with exposed(Tag, write=True, approval=True), exposed(Article, write=True, approval=True):
        assert "notices" not in ok(editor, "run_steps", **create("sea"))
        assert "repeats the proposal" in ok(editor, "run_steps", **create("sea"))["notices"][0]
        # These two are one proposal.
        assert not any("notices" in ok(editor, "entity_save", **raise_price(article)) for _ in range(2))


@pytest.mark.django_db(transaction=True)
@pytest.mark.server
def test_parallel_repeats_and_a_worker_that_dies_before_its_reply(editor, article):
    token = tokens.issue(editor, name="test")[1]
    options = {"threads": 3, "urlconf": "tests.entities.writes.retry_urls"}
    with serve(**options) as one, serve(**options) as other:
        arguments = raise_price(article, idempotency_key="a")
        replies = at_once(
            lambda site: call(site, token, "entity_save", **arguments)["structuredContent"], [one, other] * 3
        )
        assert replies == replies[:1] * 6
        assert fresh(article).price == Decimal("11.50")

        with pytest.raises(ConnectionError):
            call(one, token, "run_steps", **create("fatal", idempotency_key="b"))
        saved = Tag.objects.get(name="fatal")
        reply = call(other, token, "run_steps", **create("fatal", idempotency_key="b"))["structuredContent"]
    assert (reply["saved"], reply["results"][1]["ref"]) == (True, ref(saved))
