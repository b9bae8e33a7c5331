"""Permissions, transactions, failures, variants and transforms."""

import asyncio
import dataclasses
from typing import Annotated

import pytest
from asgiref.sync import async_to_sync
from django.contrib.auth.models import AnonymousUser
from django.core.exceptions import PermissionDenied, ValidationError
from django.db import IntegrityError, transaction
from pydantic import AfterValidator, BaseModel

import handrail
from blog.models import Tag
from handrail import ANY_USER, AccessError, Context, ImageBlock, InputError, Invoker, Result, ToolError, tool
from tests.wire import WIRE, ok, refused, run

reads = tool(permission=ANY_USER, operation="read")
writes = tool(permission=ANY_USER, operation="write")


def nothing() -> None:
    """Do nothing."""


async def never(user):
    return False


@pytest.mark.parametrize(
    ("permission", "allowed"),
    [
        ("blog.view_article", True),
        ("blog.publish_article", False),
        (["blog.view_article", "blog.publish_article"], False),
        (lambda user: user.is_staff, True),
        (never, False),
        (ANY_USER, True),
    ],
)
def test_the_declared_permission(contributor, permission, allowed):
    outcome = tool(permission=permission, operation="read")(nothing).run(contributor)
    assert outcome.ok == allowed
    assert allowed or outcome.details() == {"category": "access"}


def test_any_user_means_an_active_one(editor):
    editor.is_active = False
    for user in (editor, AnonymousUser()):
        refused("access", user, reads(nothing))


def test_the_permission_comes_before_the_arguments(contributor):
    refused("access", contributor, tool(permission="blog.publish_article", operation="read")(nothing), wrong=1)


def test_the_object_permission_sees_validated_inputs(editor):
    @tool(permission=ANY_USER, operation="read", object_permission=lambda ctx, inputs: inputs["n"] < 5)
    def small(n: int) -> int:
        """Only small numbers."""
        return n

    assert ok(editor, small, n="4") == {"result": 4}
    refused("access", editor, small, n=5)


@pytest.mark.parametrize(
    ("error", "category", "message"),
    [
        (InputError("Too long.", path="text"), "input", "text: Too long."),
        (ValidationError({"text": ["Bad."]}), "input", "text: Bad."),
        (ValidationError("Bad."), "input", "Bad."),
        (AccessError("Not yours."), "access", "Not yours."),
        (PermissionDenied("secret"), "access", "You do not have permission to do this."),
        (ToolError("Try later."), "runtime", "Try later."),
        (KeyError("secret"), "runtime", "fail failed with KeyError. The details are in the site's log."),
    ],
)
def test_each_failure_has_its_category_and_leaves_no_row(editor, caplog, error, category, message):
    @writes
    def fail() -> None:
        """Write, then fail."""
        Tag.objects.create(name="lost")
        raise error

    failure = refused(category, editor, fail)
    assert failure.message == message
    assert ("input_schema" in failure.details()) == (category == "input")
    assert ("KeyError: 'secret'" in caplog.text) == isinstance(error, KeyError)
    assert not Tag.objects.exists()


def test_a_swallowed_database_error_is_not_reported_as_success(editor):
    @writes
    def swallow() -> None:
        """Go on after the transaction has broken."""
        Tag.objects.create(name="a")
        with pytest.raises(IntegrityError):
            Tag.objects.create(name="a")

    refused("runtime", editor, swallow)


@pytest.mark.django_db(transaction=True)
def test_a_commit_hook_that_fails_does_not_unsay_the_commit(editor, caplog):
    @writes
    def announce() -> None:
        """Write, and fail to tell anyone."""
        Tag.objects.create(name="kept")
        transaction.on_commit(lambda: 1 / 0)

    ok(editor, announce)
    assert Tag.objects.exists()
    assert "ZeroDivisionError" in caplog.text


def test_an_async_tool_shares_the_calls_transaction(editor):
    @writes
    async def slowly(ctx: Context, fail: bool) -> int:
        """Write from a coroutine."""
        await asyncio.sleep(0)
        await Tag.objects.acreate(name=str(fail))
        if fail:
            raise ToolError("No.")
        return (await ctx.acall("count_tags")).outputs["result"]

    assert not async_to_sync(slowly.arun)(editor, {"fail": True}).ok
    assert async_to_sync(slowly.arun)(editor, {"fail": False}).outputs == {"result": 1}


@reads
def count_tags() -> int:
    """Count the tags."""
    return Tag.objects.count()


@writes
def make_tag(name: str, prefix: str = "") -> str:
    """Make a tag."""
    return Tag.objects.create(name=prefix + name).name


def test_a_read_only_caller_and_a_read_tool_cannot_write_at_any_depth(editor):
    @reads
    def indirectly(ctx: Context) -> None:
        """Write through another tool."""
        ctx.call("make_tag", {"name": "a"})

    @reads
    def on_the_side(ctx: Context) -> str:
        """Write through a call of its own."""
        return make_tag.run(ctx.user, {"name": "a"}).category

    assert ok(editor, on_the_side) == {"result": "access"}
    assert make_tag.run(editor, {"name": "a"}, read_only=True).category == "access"
    refused("access", editor, indirectly)
    assert not Tag.objects.exists()


def test_a_tool_reaches_only_its_callers_catalogue(editor):
    @writes
    def relay(ctx: Context) -> str:
        """Call another."""
        return ctx.call("make_tag", {"name": "a"}).outputs["result"]

    assert "no tool" in relay.run(editor, tools={"relay": relay}).message
    assert relay.run(editor).outputs == {"result": "a"}


def test_a_locked_input_is_hidden_and_cannot_be_sent(editor):
    variant = make_tag.using(name="make_topic", description="Make a topic.", locked={"prefix": "topic-"})
    assert list(variant.definition(WIRE).input_schema["properties"]) == ["name"]
    assert ok(editor, variant, name="a") == {"result": "topic-a"}
    assert refused("input", editor, variant, name="b", prefix="").errors[0].path == ("prefix",)
    assert "prefix" not in refused("input", editor, variant, name="b", prefx="").message.replace("prefx", "")
    assert "prefix" in make_tag.definition(WIRE).input_schema["properties"]


def test_a_bad_locked_value_is_the_sites_fault_and_is_not_shown(editor):
    failure = refused("runtime", editor, make_tag.variant(locked={"prefix": ["secret"]}), name="a")
    assert "secret" not in failure.message


def test_a_validator_sees_other_inputs_and_the_context(editor):
    def after_start(end, info):
        if end <= info.data["start"]:
            raise ValueError(f"Must be after the start, {info.context.user}.")
        return end

    @reads
    def span(start: int, end: Annotated[int, AfterValidator(after_start)]) -> int:
        """A length."""
        return end - start

    assert refused("input", editor, span, start=2, end=1).message == "end: Must be after the start, editor."


def test_a_result_adds_a_message_metadata_and_content(editor):
    class Found(BaseModel):
        ids: list[int]

    @reads
    def find() -> Result[Found]:
        """Find."""
        return Result(Found(ids=[3]), message="One.", meta={"a": {"b": 1}}, content=[ImageBlock(b"x", "image/png")])

    result = run(editor, find)
    assert (result.outputs, result.message, result.meta) == ({"ids": [3]}, "One.", {"a": {"b": 1}})
    assert result.content[0].data == b"x"


def test_a_result_that_cannot_be_sent_takes_its_writes_back(editor):
    @writes
    def unsendable() -> Result[None]:
        """Write, and return metadata that is not JSON."""
        Tag.objects.create(name="lost")
        return Result(None, meta={"a": object()})

    refused("runtime", editor, unsendable)
    assert not Tag.objects.exists()


def test_a_site_adds_a_transform_for_its_own_invoker(editor):
    asked = []

    class Shout(handrail.Transform):
        def applies(self, invoker, tool):
            asked.append(invoker.id)
            return "shouts" in invoker.capabilities

        def definition(self, definition, invoker):
            return dataclasses.replace(definition, description=definition.description.upper())

        def arguments(self, ctx, arguments):
            return {name.lower(): value for name, value in arguments.items()}

        def outputs(self, ctx, outputs):
            return {"result": outputs["result"].upper()}

    loud = Invoker("loud", {"shouts"})
    make_tag.definition(loud)
    handrail.register_transform(Shout)
    try:
        assert [make_tag.run(editor, {"NAME": n}, invoker=loud).outputs["result"] for n in "ab"] == ["A", "B"]
        assert make_tag.definition(loud).description == "MAKE A TAG."
        assert make_tag.run(editor, {"name": "c"}).outputs == {"result": "c"}
        assert asked == ["loud", "python"]
    finally:
        handrail.unregister_transform(Shout)
