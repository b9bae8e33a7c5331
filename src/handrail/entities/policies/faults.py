"""Asking a policy in such a way that a fault in one type's code does not fail a call about other types."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any, TypeVar

from django.core.exceptions import PermissionDenied
from django.db import connections, transaction
from django.db.models import Model

from handrail.db.transactions import is_deadlock, is_timeout
from handrail.tools import Context
from handrail.tools.pipeline import logger

T = TypeVar("T")


def faults_of(ctx: Context) -> dict[type[Model], Exception]:
    """Return the first exception of each model that ``unless_broken`` has caught in this call."""
    return ctx.work.once(faults_of, dict)


def unless_broken(ctx: Context, model: type[Model], ask: Callable[[], T], default: T, hint: str = "") -> T:
    """Return what ``ask`` learns from the policy of ``model``. If that raises, log it and return ``default``.

    ``default`` must show and allow nothing. ``hint`` tells the caller what the reply then lacks.
    """
    try:
        with ExitStack() as stack:
            for connection in connections.all(initialized_only=True):
                if connection.vendor == "postgresql" and connection.in_atomic_block:
                    stack.enter_context(connection.execute_wrapper(_in_savepoint))
            return ask()
    except PermissionDenied:
        return default
    except Exception as error:
        if is_deadlock(error) or is_timeout(error):
            raise
        if faults_of(ctx).setdefault(model, error) is error:
            logger.exception("The policy of %s failed", model._meta.label_lower)
        if hint and hint not in ctx.hints:
            ctx.hints.append(hint)
        return default


def _in_savepoint(execute: Any, sql: Any, params: Any, many: bool, context: Any) -> Any:
    """Run a statement in a savepoint, so that its failure does not end PostgreSQL's transaction."""
    if str(sql).startswith(("SAVEPOINT", "RELEASE", "ROLLBACK")):
        return execute(sql, params, many, context)
    with transaction.atomic(context["connection"].alias):
        return execute(sql, params, many, context)
