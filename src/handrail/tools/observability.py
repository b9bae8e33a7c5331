"""Each call gets one log record and one OpenTelemetry span.

Neither has arguments, outputs or a failure's message, which may quote the arguments.
"""

import logging
import sys
import time
from dataclasses import dataclass
from typing import Any

from handrail.tools.context import Context
from handrail.tools.results import Failure, Outcome

logger = logging.getLogger("handrail.calls")
_faults = logging.getLogger("handrail")

_ATTRIBUTES = {"tool": "gen_ai.tool.name", "user_id": "enduser.id"}


@dataclass(slots=True)
class Observation:
    """This logs or traces one running call."""

    ctx: Context
    began: float
    span: tuple[Any, Any] | None
    """The span, and the token that restores the last one."""

    def end(self, outcome: Outcome | None) -> None:
        milliseconds = round((time.perf_counter() - self.began) * 1000, 3)
        ending = "interrupted" if outcome is None else outcome.category if isinstance(outcome, Failure) else "ok"
        try:
            if self.span is not None:
                _close_span(*self.span, ending, failed=isinstance(outcome, Failure))
            if logger.isEnabledFor(logging.INFO):
                facts = _facts(self.ctx) | {"outcome": ending, "duration_ms": milliseconds}
                line = "tool=%s outcome=%s user_id=%r invoker=%s duration_ms=%.1f"
                values = facts["tool"], ending, facts["user_id"], facts["invoker"], milliseconds
                logger.info(line, *values, extra={"handrail": facts})
        except Exception:
            _faults.exception("A call was not logged or traced")


def is_tracing() -> bool:
    """Return whether the site has set up a tracer."""
    # Whoever sets up tracing has imported it, and nobody else should pay for that import.
    trace = sys.modules.get("opentelemetry.trace")
    return trace is not None and type(trace.get_tracer_provider()) is not trace.ProxyTracerProvider


def observe(ctx: Context) -> Observation | None:
    """Begin to observe a call, if anybody listens. A fault in the site's logging or tracing never fails the call."""
    span = None
    try:
        if ctx.caller.traced and is_tracing():
            span = _open_span(_facts(ctx))
    except Exception:
        _faults.exception("A call was not traced")
    return Observation(ctx, time.perf_counter(), span) if span or logger.isEnabledFor(logging.INFO) else None


def _facts(ctx: Context) -> dict[str, Any]:
    tool, key = ctx.tool, getattr(ctx.user, "pk", None)
    assert tool is not None
    return {
        "tool": tool.name,
        "operation": tool.operation,
        "invoker": ctx.invoker.id,
        "user_id": None if key is None else str(key),
        "credential": ctx.caller.credential or None,
        "client": ctx.caller.client_name or None,
        "parent": ctx.parent.tool.name if ctx.parent and ctx.parent.tool else None,
    }


def _open_span(facts: dict[str, Any]) -> tuple[Any, Any]:
    from opentelemetry import context, trace

    known = {_ATTRIBUTES.get(name, f"handrail.{name}"): value for name, value in facts.items() if value}
    span = trace.get_tracer("handrail").start_span(
        f"execute_tool {facts['tool']}", attributes={"gen_ai.operation.name": "execute_tool", **known}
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
