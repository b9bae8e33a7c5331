"""One log record and one OpenTelemetry span for each call.

Neither has arguments, outputs or a failure's message, which may quote the arguments.
"""

import logging
import sys
import time
from typing import Any

from handrail.tools import Context, Failure, Outcome, Tool
from handrail.tools.signals import call_finished, call_started

logger = logging.getLogger("handrail.calls")

_ATTRIBUTES = {"tool": "gen_ai.tool.name", "user_id": "enduser.id"}

# The running calls that somebody listens to: when each began, and its span with the token that restores the last one.
_running: dict[Context, tuple[float, tuple[Any, Any] | None]] = {}


def connect() -> None:
    call_started.connect(_begin, weak=False)
    call_finished.connect(_end, weak=False)


def _begin(sender: Tool, ctx: Context, **_: Any) -> None:
    # Whoever sets up tracing has imported it, and nobody else should pay for that import.
    trace = sys.modules.get("opentelemetry.trace")
    if trace is not None and type(trace.get_tracer_provider()) is not trace.ProxyTracerProvider:
        _running[ctx] = time.perf_counter(), _open_span(sender, ctx)
    elif logger.isEnabledFor(logging.INFO):
        _running[ctx] = time.perf_counter(), None


def _end(sender: Tool, ctx: Context, outcome: Outcome | None, **_: Any) -> None:
    if ctx not in _running:
        return
    began, span = _running.pop(ctx)
    milliseconds = round((time.perf_counter() - began) * 1000, 3)
    ending = "interrupted" if outcome is None else outcome.category if isinstance(outcome, Failure) else "ok"
    if span is not None:
        _close_span(*span, ending, failed=isinstance(outcome, Failure))
    if logger.isEnabledFor(logging.INFO):
        facts = _facts(sender, ctx) | {"outcome": ending, "duration_ms": milliseconds}
        line = "tool=%s outcome=%s user_id=%r invoker=%s duration_ms=%.1f"
        logger.info(
            line, sender.name, ending, facts["user_id"], ctx.invoker.id, milliseconds, extra={"handrail": facts}
        )


def _facts(tool: Tool, ctx: Context) -> dict[str, Any]:
    key = getattr(ctx.user, "pk", None)
    return {
        "tool": tool.name,
        "operation": tool.operation,
        "invoker": ctx.invoker.id,
        "user_id": None if key is None else str(key),
        "credential": ctx.caller.credential or None,
        "client": ctx.caller.client_name or None,
        "parent": ctx.parent.tool.name if ctx.parent and ctx.parent.tool else None,
    }


def _open_span(tool: Tool, ctx: Context) -> tuple[Any, Any]:
    from opentelemetry import context, trace

    known = {_ATTRIBUTES.get(name, f"handrail.{name}"): value for name, value in _facts(tool, ctx).items() if value}
    span = trace.get_tracer("handrail").start_span(
        f"execute_tool {tool.name}", attributes={"gen_ai.operation.name": "execute_tool", **known}
    )
    return span, context.attach(trace.set_span_in_context(span))


def _close_span(span: Any, token: Any, ending: str, *, failed: bool) -> None:
    from opentelemetry import context, trace

    context.detach(token)
    span.set_attribute("handrail.outcome", ending)
    if failed:
        span.set_attribute("error.type", ending)
        span.set_status(trace.StatusCode.ERROR)
    span.end()
