"""Views that carry their own credential and run their own transactions."""

from collections.abc import Callable
from typing import Any

from django.db import connections, transaction
from django.views.decorators.csrf import csrf_exempt


def without_request_transaction(view: Callable[..., Any]) -> Callable[..., Any]:
    """Exempt from ``ATOMIC_REQUESTS``: on SQLite a call's transaction must begin with a write."""
    for alias in connections:
        view = transaction.non_atomic_requests(alias)(view)
    return view


def endpoint(view: Callable[..., Any]) -> Callable[..., Any]:
    """No cookie authenticates this view, so it needs neither a CSRF token nor a login."""
    from django.contrib.auth.decorators import login_not_required

    return without_request_transaction(login_not_required(csrf_exempt(view)))
