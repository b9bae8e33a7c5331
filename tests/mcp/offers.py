"""What the servers under test offer, and their URLs."""

import os
import threading
import time
from pathlib import Path
from typing import Annotated, Literal

from django.contrib.auth import get_user
from django.contrib.auth.models import User
from django.db import OperationalError
from django.urls import path
from django.utils.decorators import async_only_middleware
from pydantic import BaseModel, Field

from blog.models import Article, Tag
from handrail import ANY_USER, Context, ImageBlock, InputError, LinkBlock, Message, Result, ToolError, tool
from handrail.mcp import Anonymous, Authenticator, Grant, Server, Tokens, bearer, prompt, resource

reads = tool(permission=ANY_USER, operation="read")
writes = tool(permission="blog.add_tag", operation="write")


class Sum(BaseModel):
    total: int


@tool(permission=ANY_USER, operation="read", meta={"ui": {"resourceUri": "ui://test/page"}, "own": [1, None]})
def add_numbers(a: int, b: int) -> Result[Sum]:
    """Add two numbers."""
    return Result(Sum(total=a + b), message="Added.", meta={"preview": "only for the page"})


@writes
def create_tag(name: str) -> int:
    """Create a tag."""
    return Tag.objects.create(name=name).pk


@reads
def go_wrong(how: Literal["input", "tool", "crash"]) -> None:
    """Fail."""
    if how == "input":
        raise InputError("Not that.", path="how", meta={"own": True})
    raise ToolError("The printer is on fire.") if how == "tool" else KeyError("a secret")


@reads
def show_media() -> Result[None]:
    """Return a picture and a link."""
    return Result(None, content=[ImageBlock(b"\x89PNG", "image/png"), LinkBlock("blog://style", "Style guide")])


@reads
def describe_call(ctx: Context) -> dict[str, str | int]:
    """Say who calls, and where."""
    return {
        "user": str(ctx.user),
        "request_user": str(ctx.request.user) if ctx.request else "",
        "credential": ctx.caller.credential,
        "client": ctx.caller.client_name,
        "thread": threading.get_ident(),
        "process": os.getpid(),
    }


@reads
def call_another(ctx: Context, name: str) -> None:
    """Call another tool."""
    ctx.call(name)


@reads
def echo_text(text: str) -> str:
    """Print the text, and return it."""
    print(text)
    return text


class Naming(BaseModel):
    name: Annotated[str, Field(min_length=3)]
    status: Article.Status = Article.Status.DRAFT
    weight: int | None = None


@writes
def name_a_tag(ctx: Context, topic: str) -> str:
    """Write, ask the model, ask the user, and write again."""
    Tag.objects.create(name=f"about {topic}")
    idea = ctx.client.sample(f"Name a tag about {topic}.")
    try:
        answer = ctx.client.elicit(f"Is {idea} a good name?", Naming)
    except Exception:
        Tag.objects.create(name="a question was caught")
        raise
    if answer:
        Tag.objects.create(name=answer.data.name)
    return answer.action


@writes
def delete_tags(ctx: Context) -> int:
    """Delete every tag, if the user agrees."""
    return Tag.objects.all().delete()[0] if ctx.client.elicit(f"Delete {Tag.objects.count()} tags?") else 0


@writes
def confirm_twice(ctx: Context, file: str) -> list[str]:
    """Ask the same thing twice. If the file exists, remove it and end as the loser of a deadlock does."""
    actions = [ctx.client.elicit("Sure?").action for _ in range(2)]
    if Path(file).exists():
        Path(file).unlink()
        raise OperationalError(1213, "Deadlock found")
    return actions


visit = threading.local()


def by_tenant(get_response):
    """Middleware as multi-tenant packages have it."""

    def serve(request):
        visit.tenant = request.headers.get("X-Tenant")
        try:
            return get_response(request)
        finally:
            vars(visit).clear()

    return serve


def by_users_tenant(get_response):
    """Middleware that takes the tenant from whoever is logged in."""

    def serve(request):
        visit.tenant = request.user.get_username() or None
        try:
            return get_response(request)
        finally:
            vars(visit).clear()

    return serve


@async_only_middleware
def only_async(get_response):
    async def serve(request):
        return await get_response(request)

    return serve


@reads
def name_tenant(ctx: Context, ask: bool = False) -> list[str | None]:
    """Report or ask, then say whose rows a tenant's manager would give, and to whom."""
    ctx.client.progress(1)
    if ask:
        ctx.client.elicit("Go on?")
    return [getattr(visit, "tenant", None), str(ctx.request.user)]


@reads
def send_to_page(ctx: Context) -> str:
    """Send the user to a page."""
    return ctx.client.elicit("Sign the form.", url="https://example.org/sign").action


@reads
async def ask_while_async(ctx: Context) -> list[str]:
    """Ask from a coroutine."""
    ctx.client.progress(1)
    ideas = ctx.client.together(lambda: ctx.client.sample("One?"), lambda: ctx.client.sample("Two?"))
    ctx.client.progress(2)
    return [*ideas, str(await Tag.objects.acount())]


@reads
def ask_forever(ctx: Context) -> None:
    """Ask a question that is never the same."""
    ctx.client.elicit(f"Is it {time.time_ns()}?")


@writes
def work_until(ctx: Context, file: str) -> bool:
    """Report, then work until the file exists."""
    Tag.objects.create(name="work in hand")
    for step in range(1, 400):
        ctx.client.progress(step, message="Waiting")
        if Path(file).exists():
            return True
        time.sleep(0.05)
    return False


@reads
def write_log(ctx: Context) -> None:
    """Log at three levels."""
    for level in ("debug", "info", "error"):
        ctx.client.log({"at": level}, level)


@reads
def count_to(ctx: Context, end: int) -> None:
    """Report every number."""
    for number in range(1, end + 1):
        ctx.client.progress(number, end)


class Reporter:
    def say(self, ctx):
        ctx.client.progress(1, 1)


@reads
def report_indirectly(ctx: Context) -> int:
    """Report through an object."""
    Reporter().say(ctx)
    return threading.get_ident()


@resource("blog://style", permission=ANY_USER, mime_type="text/markdown", meta={"own": 1})
def style_guide() -> str:
    """The house style."""
    return "# Style"


@resource("ui://test/page", permission=ANY_USER)
def page() -> bytes:
    return b"\x00\xff"


@resource("blog://tags", permission="blog.add_tag", watch=True)
def tag_names() -> list[str]:
    return list(Tag.objects.values_list("name", flat=True))


def tag_ids(ctx, typed, others):
    return Tag.objects.filter(name__startswith=typed).values_list("pk", flat=True)


@resource("blog://tags/{id}", permission="blog.add_tag", complete={"id": tag_ids})
async def one_tag(id: int) -> str:
    return (await Tag.objects.aget(pk=id)).name


@resource("blog://broken", permission=ANY_USER)
def broken() -> str:
    raise KeyError("a secret")


@prompt(permission="blog.add_tag", complete={"topic": [f"topic {number}" for number in range(150)]})
def pitch(topic: Annotated[str, Field(description="What about.")], tone: Literal["dry", "warm"] = "dry") -> list:
    """Pitch a story."""
    return [f"Pitch a {tone} story about {topic}.", Message("Gladly.", "assistant")]


def by_header(request):
    if "X-Account" in request.headers:
        visit.tenant = request.headers["X-Account"]
    return User.objects.filter(username=request.headers.get("X-User", "")).first() or request.user


def from_proxy(get_response):
    """Middleware that knows the user without any session."""

    def serve(request):
        request.user = User.objects.filter(username=request.headers.get("X-Proxy-User", "")).first() or request.user
        return get_response(request)

    return serve


class FromRequest(Authenticator):
    def authenticate(self, request, server):
        return Grant(request.user) if request.user.is_authenticated else None


class Scoped(Authenticator):
    def authenticate(self, request, server):
        if user := User.objects.filter(username=bearer(request)).first():
            return Grant(user, read_only=True, step_up={"scope": "read write"})
        return None

    def challenge(self, request, server):
        return {"resource_metadata": request.build_absolute_uri("/metadata")}

    def urls(self, server):
        return [path("metadata", server.as_view(), name="metadata")]


TOOLS = [
    *(add_numbers, create_tag, go_wrong, show_media, describe_call, call_another, echo_text, count_to),
    *(name_a_tag, delete_tags, send_to_page, ask_while_async, ask_forever, work_until, write_log, report_indirectly),
    *(confirm_twice, name_tenant),
]
server = Server(
    "under-test",
    tools=TOOLS,
    resources=[style_guide, page, tag_names, one_tag, broken],
    prompts=[pitch],
    instructions="Be brief.",
)
urlpatterns = [
    *server.urls,
    *Server("bare", tools=[echo_text], auth=Anonymous, path="bare").urls,
    *Server("open", tools=TOOLS, resources=[page], auth=[Tokens(), Anonymous()], path="open").urls,
    *Server("own", tools=TOOLS, resources=[page], auth=by_header, path="own").urls,
    *Server("mixed", tools=TOOLS, resources=[page], auth=[by_header, Tokens], path="mixed").urls,
    *Server("classy", tools=[echo_text], auth=FromRequest, path="classy").urls,
    *Server("session", tools=[echo_text], auth=get_user, path="session").urls,
    *Server("scoped", tools=TOOLS, resources=[page], auth=[Tokens(), Scoped()], path="scoped").urls,
]
