"""The tools that the callers' tests use, and a URLconf that serves them."""

from blog.agent_tools import find_images, set_hero
from blog.models import Tag
from handrail import ANY_USER, Context, ImageBlock, InputError, LinkBlock, Result, entities, tool
from handrail.mcp import Server
from newsroom import urls


@tool(permission=ANY_USER, operation="write")
def crash_midway() -> None:
    """Add a tag, then fail."""
    Tag.objects.create(name="half done")
    raise ValueError("the database password is hunter2")


@tool(permission=ANY_USER, operation="read")
def show_chart(kind: str = "bar") -> Result[int]:
    """Draw a chart."""
    if kind != "bar":
        raise InputError("Only bar charts exist.", path="kind", meta={"for_page": "kinds"})
    content = [ImageBlock(b"\x89PNG\xff\xfe", "image/png"), LinkBlock("https://example.org/chart", "Chart")]
    return Result(7, message="Drawn.", meta={"for_page": "points"}, content=content)


@tool(permission=ANY_USER, operation="read", meta={"ui": {"visibility": ["app"]}})
def page_only() -> str:
    """For a page alone."""
    return "page"


@tool(permission=ANY_USER, operation="read")
def who_calls(ctx: Context) -> str:
    """Name the user and the invoker."""
    print("noise from a tool")
    return f"{ctx.user} through {ctx.invoker.id}"


TOOLS = [*entities.TOOLS, set_hero, find_images, crash_midway, show_chart, page_only, who_calls]
server = Server("callers", tools=TOOLS, path="callers")
urlpatterns = [*urls.urlpatterns, *server.urls]
