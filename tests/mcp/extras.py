"""A server for the tests of forms, icons, Apps, headers and cancelling, and its URLs."""

import enum
import time
from pathlib import Path
from typing import Annotated, Literal

from django.db.models import IntegerChoices
from pydantic import BaseModel, Field

from blog.models import Tag
from handrail import ANY_USER, Context, Icon, tool
from handrail.mcp import APP_ONLY, Server, prompt, resource
from handrail.signals import call_finished

URLCONF = __name__
PNG = "https://example.org/icon.png"
reads = tool(permission=ANY_USER, operation="read")


class Level(enum.IntEnum):
    LOW = 1
    HIGH = 2


class Day(IntegerChoices):
    MONDAY = 1
    FRIDAY = 5


class Order(BaseModel):
    size: Literal[1, 2, 3]
    copies: Literal[10, 20] | None = 20
    only: Literal[7]
    mixed: Literal["all", 5]
    level: Level
    pages: list[Literal[4, 8]]
    days: list[Day] = [Day.MONDAY]
    inks: list[Literal["red", "blue"]] = ["red"]


@reads
def take_order(ctx: Context) -> dict:
    """Ask for choices of every kind."""
    return ctx.client.elicit("Which?", Order).data.model_dump(mode="json")


@reads
def report_and_confirm(ctx: Context) -> bool:
    """Report, then ask."""
    ctx.client.progress(1)
    return bool(ctx.client.elicit("Sure?"))


@tool(permission=ANY_USER, operation="read", icons=Icon(PNG, mime_type="image/png", sizes=["48x48"], theme="dark"))
def with_icon() -> None:
    """Have an icon."""


@tool(permission=ANY_USER, operation="read", meta=APP_ONLY)
def for_the_page() -> None:
    """Serve an App's page."""


@reads
def odd_header(region: Annotated[str, Field(json_schema_extra={"x-mcp-header": "no spaces"})]) -> str:
    """Name a header that HTTP does not allow."""
    return region


def _work(folder, name):
    """Write, say so, and wait without a report until the test lets the call go on."""
    Tag.objects.create(name=name)

    def finished(**kwargs):
        call_finished.disconnect(finished)
        Path(folder, "finished").touch()

    call_finished.connect(finished, weak=False)
    Path(folder, "started").touch()
    for _ in range(3000):
        if Path(folder, "go").exists():
            return
        time.sleep(0.01)


@tool(permission="blog.add_tag", operation="write")
def slow_write(ctx: Context, folder: str, name: str, report: bool = False) -> None:
    """Write slowly."""
    if report:
        ctx.client.progress(1)
    _work(folder, name)


@tool(permission="blog.add_tag", operation="trigger")
def slow_trigger(folder: str, name: str) -> None:
    """Do what cannot be taken back, slowly."""
    _work(folder, name)


@resource("blog://logo", permission=ANY_USER, icons=PNG)
def logo() -> str:
    return "logo"


@prompt(permission=ANY_USER, icons=[PNG])
def greet() -> str:
    return "Hello."


def synchronous(get_response):
    """Middleware that puts a thread between Django's task and the view."""

    def serve(request):
        return get_response(request)

    return serve


server = Server(
    "extras",
    tools=[take_order, with_icon, for_the_page, odd_header, slow_write, slow_trigger],
    resources=[logo],
    prompts=[greet],
    version="3",
    icons=PNG,
)
urlpatterns = server.urls
