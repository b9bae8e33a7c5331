"""The newsroom with tools that run as jobs, for tests and for the workers that they start."""

import os
import time
from pathlib import Path

from django.contrib import admin
from django.urls import path, reverse
from django.utils import timezone

from blog.models import Tag
from handrail import ANY_USER, Context, ImageBlock, InputError, Result, entities, tool
from handrail.mcp import Server

if os.environ.get("HANDRAIL_TEST_PARENT"):
    entities.unexpose(Tag)
    entities.expose(Tag, write=True, delete=True)


@tool(permission="blog.add_tag", operation="write", background=True)
def add_tag_slowly(ctx: Context, name: str, file: str = "", quietly: bool = False) -> int:
    """Add a tag, put this worker's id in the file, and go on reporting for as long as the file is there."""
    key = Tag.objects.create(name=name).pk
    ctx.client.progress(1, 4, "Holding on.")
    if file:
        Path(file).write_text(f"{os.getpid()}\n")
    for _ in range(3000):
        ctx.client.check_cancelled() if quietly else ctx.client.progress(1, 4, "Holding on.")
        if not (file and Path(file).exists()):
            return key
        time.sleep(0.02)
    raise TimeoutError


@tool(permission=ANY_USER, operation="read", background=True)
def describe_job(ctx: Context, text: str = "") -> Result[dict[str, str]]:
    """Say who calls."""
    if text == "wrong":
        raise InputError("Send another text.", path="text")
    facts = {"user": ctx.user.username, "shop": ctx.site_request.session.get("shop", ""), "text": text}
    return Result(facts, "Described.", content=[ImageBlock(b"\xff\x00", "image/png")])


@tool(permission=ANY_USER, operation="read", background=True)
def describe_surroundings() -> list[str]:
    """Give the offset of the current time zone, and the admin's address."""
    return [f"{timezone.localtime():%z}", reverse("admin:index")]


@tool(permission=ANY_USER, operation="write", background="when_long")
def ask_around_a_job(ctx: Context) -> list[str]:
    """Ask once in the request, and once in the job."""
    first = ctx.client.sample("First?")
    ctx.become_job()
    return [first, ctx.client.sample("Second?")]


server = Server(
    "working",
    tools=[
        *(*entities.TOOLS, add_tag_slowly, ask_around_a_job, describe_job, describe_surroundings),
        describe_job.variant(name="describe_locked", locked={"text": "locked"}),
    ],
)
urlpatterns = [path("admin/", admin.site.urls), *server.urls]
