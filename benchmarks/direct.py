"""Calls an application in this process, with no server and no socket."""

import asyncio
import sys
from contextlib import contextmanager
from functools import partial
from io import BytesIO


@contextmanager
def connect(application, *, asgi):
    """Yield a function that readies a batch of requests. Calling what it returns sends them, and gives the replies."""
    if not asgi:
        yield lambda batch: partial(send_wsgi, application, [environ(request) for request in batch])
        return
    import uvloop

    with asyncio.Runner(loop_factory=uvloop.new_event_loop) as runner:
        events, answers = asyncio.Queue(), asyncio.Queue()
        lifespan = runner.get_loop().create_task(application({"type": "lifespan"}, events.get, answers.put))
        events.put_nowait({"type": "lifespan.startup"})
        runner.run(answers.get())

        def ready(batch):
            calls = [(scope(request), request.body) for request in batch]
            return lambda: runner.run(send_asgi(application, calls))

        yield ready
        events.put_nowait({"type": "lifespan.shutdown"})
        runner.get_loop().run_until_complete(lifespan)


def environ(request):
    return {
        **{"HTTP_" + name.upper().replace("-", "_"): value for name, value in request.headers.items()},
        "CONTENT_LENGTH": request.headers["content-length"],
        "CONTENT_TYPE": request.headers["content-type"],
        "PATH_INFO": "/mcp",
        "REMOTE_ADDR": "127.0.0.1",
        "REQUEST_METHOD": "POST",
        "SERVER_NAME": "127.0.0.1",
        "SERVER_PORT": "8000",
        "wsgi.errors": sys.stderr,
        "wsgi.input": BytesIO(request.body),
        "wsgi.url_scheme": "http",
    }


def send_wsgi(application, environs):
    replies = []
    for each in environs:
        response = application(each, lambda status, headers: None)
        replies.append(b"".join(response))
        response.close()
    return replies


def scope(request):
    return {
        "type": "http",
        "asgi": {"version": "3.0", "spec_version": "2.4"},
        "http_version": "1.1",
        "method": "POST",
        "scheme": "http",
        "path": "/mcp",
        "query_string": b"",
        "headers": [(name.encode(), value.encode()) for name, value in request.headers.items()],
        "client": ("127.0.0.1", 50000),
        "server": ("127.0.0.1", 8000),
    }


async def send_asgi(application, calls):
    return [await call_asgi(application, *call) for call in calls]


async def call_asgi(application, scope, body):
    waiting, parts = [{"type": "http.request", "body": body}], []

    async def receive():
        return waiting.pop() if waiting else await asyncio.Future()

    async def send(message):
        parts.append(message.get("body", b""))

    await application(scope, receive, send)
    return b"".join(parts)
