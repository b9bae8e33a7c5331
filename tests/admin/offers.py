"""A site with a second admin site, several servers and tools of every kind."""

from typing import Annotated, Any, Literal

from django.contrib.admin import AdminSite
from django.contrib.staticfiles.views import serve
from django.db import connection
from django.urls import path
from pydantic import Field

from blog.agent_tools import find_images
from blog.models import Tag
from handrail import ANY_USER, Context, ImageBlock, Result, entities, tool
from handrail.admin import register
from handrail.mcp import Anonymous, Server, prompt
from newsroom import urls as newsroom


@tool(permission=ANY_USER, operation="read")
def hail(name: str, tone: Literal["warm", "cold"] = "warm", times: Annotated[int, Field(ge=1)] = 1) -> str:
    """Greet someone."""
    return f"{tone} hello to {name}" + "!" * times


hail_coldly = hail.using(name="hail_coldly", locked={"tone": "cold"})


@tool(permission=ANY_USER, operation="read")
def hail_through(ctx: Context) -> str:
    """Greet through another tool."""
    return ctx.call("hail", {"name": "you"}).outputs["result"]


@tool(permission="blog.add_tag", operation="write")
def coin_tag(name: str) -> int:
    """Make a tag, and count the transactions around the call's own. No server lists this."""
    Tag.objects.create(name=name)
    return len(connection.savepoint_ids)


@tool(permission=ANY_USER, operation="read", meta={"note": "<b>meta</b>"})
def mirror(
    text: Annotated[str, Field(description="<i>Anything</i>")] = "unset",
    flag: bool | None = None,
    level: Literal[1, 2] = 1,
    numbers: list[int] | None = None,
    anything: Any = None,
) -> Result[list[Any]]:
    """Return the <script>inputs</script>."""
    return Result([text, flag, level, numbers, anything], text, {"seen": text}, [ImageBlock(b"png", "image/png")])


@tool(permission=ANY_USER, operation="read")
def mirror_either(words: list[str] | str) -> list[str] | str:
    """Return one text or several."""
    return words


@prompt(name="hail", permission=ANY_USER)
def hail_prompt() -> str:
    """A prompt that shares a tool's name."""
    return "Say hello."


desk = Server(
    "bureau", path="desk", tools=[*entities.TOOLS, hail, hail_coldly, hail_through, mirror], prompts=[hail_prompt]
)
lobby = Server("lobby", path="lobby", tools=[hail.using(locked={"times": 2}), find_images], auth=Anonymous())

office = AdminSite(name="office")
register(office)

urlpatterns = [
    path("office/", office.urls),
    path("static/<path:path>", serve, {"insecure": True}),
    *desk.urls,
    *lobby.urls,
    *newsroom.urlpatterns,
]
