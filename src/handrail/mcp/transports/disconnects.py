"""This module finds out whether an HTTP client has hung up, which from 2026-07-28 on cancels its request."""

import asyncio
import select
import threading
from collections.abc import Callable
from typing import TypeVar

from asgiref.sync import async_to_sync, sync_to_async
from django.http import HttpRequest

T = TypeVar("T")


def socket_is_closed(request: HttpRequest) -> bool:
    """Say whether the client has closed its connection. WSGI has no way to ask, but gunicorn shows the socket."""
    socket = request.META.get("gunicorn.socket")
    if socket is None or not hasattr(select, "poll"):
        return False
    # This reads nothing, so it works under TLS too. Systems other than Linux report a closed end as POLLHUP.
    poll = select.poll()
    poll.register(socket, getattr(select, "POLLRDHUP", select.POLLHUP))
    return bool(poll.poll(0))


def noticing_disconnect(step: Callable[[], T], gone: threading.Event) -> T:
    """Run ``step`` on this thread of an ASGI request, and set ``gone`` if the client hangs up meanwhile.

    Django then cancels the request's task, which a synchronous view learns only through a coroutine that it awaits.
    """

    async def wait() -> T:
        running = asyncio.ensure_future(sync_to_async(step)())
        try:
            return await asyncio.shield(running)
        except asyncio.CancelledError:
            gone.set()
            return await running

    return async_to_sync(wait)()
