"""The newsroom with more that can be written, and tools through which a test looks at a worker."""

import os
import threading
import time
from pathlib import Path

from django.db.models import Model

from blog.agent_tools import choose_hero, set_hero
from blog.models import Article, Author, Tag
from handrail import ANY_USER, Context, entities, tool
from handrail.mcp import Server
from handrail.ui import picker, review
from tests.mcp import offers

for model in (Article, Author, Tag):
    entities.unexpose(model)
    entities.expose(model, write=True, delete=True)


@tool(permission=ANY_USER, operation="read")
def census() -> dict[str, int]:
    """Count what this worker holds. A connection to a client or a database is an open file."""
    # Under ASGI Django logs error responses on the event loop's own pool, which is bounded and never shrinks.
    threads = [thread for thread in threading.enumerate() if not thread.name.startswith("asyncio_")]
    return {"process": os.getpid(), "threads": len(threads), "files": len(os.listdir("/dev/fd"))}  # noqa: PTH208


@tool(permission=ANY_USER, operation="read")
def allocate(size: int) -> int:
    """Take memory for a moment."""
    return len(bytearray(size))


@tool(permission=ANY_USER, operation="write")
def stall(ctx: Context, entity: Model, file: str) -> None:
    """Save, put this worker's id in the file, and go on reporting for as long as the file is there."""
    entities.save(ctx, entity)
    Path(file).write_text(f"{os.getpid()}\n")
    for step in range(1, 1200):
        ctx.client.progress(step)
        if not Path(file).exists():
            return
        time.sleep(0.05)
    raise TimeoutError


@tool(permission=ANY_USER, operation="read")
def chatter(ctx: Context, count: int, file: str) -> None:
    """Log 10 KB again and again, then make the file."""
    for _ in range(count):
        ctx.client.log("x" * 10_000)
    Path(file).touch()


server = Server(
    "loaded",
    tools=[
        *(*entities.TOOLS, *picker.TOOLS, *review.TOOLS, choose_hero, set_hero, census, allocate, stall, chatter),
        *(offers.add_numbers, offers.echo_text, offers.count_to, offers.write_log, offers.send_to_page),
        offers.ask_forever,
    ],
    resources=[picker.APP, review.APP, offers.style_guide, offers.page, offers.tag_names],
    prompts=[offers.pitch],
)
urlpatterns = server.urls
