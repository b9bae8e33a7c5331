"""Hearing of each row that a block of code is about to delete.

A receiver for every model turns off Django's fast deletes in all threads, so it is connected only while a block runs.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from django.apps import apps
from django.db.models import Model
from django.db.models.signals import post_delete, pre_delete

Listener = Callable[[Model], None]

_listeners: ContextVar[tuple[Listener, ...]] = ContextVar("handrail_delete_listeners", default=())
_lock = threading.Lock()
_running: list[Listener] = []
"""The listeners of all threads."""
_heard_by_site: set[type[Model]] = set()
"""The models that had a ``pre_delete`` receiver before this module connected its own."""


@contextmanager
def hearing_deletes(listener: Listener) -> Iterator[None]:
    """Call ``listener`` with each row that the block deletes through the ORM, before it or its dependants go."""
    with _lock:
        if not _running:
            _heard_by_site.clear()
            _heard_by_site.update(filter(pre_delete.has_listeners, apps.get_models()))
            pre_delete.connect(_before_delete)
        _running.append(listener)
    token = _listeners.set((*_listeners.get(), listener))
    try:
        yield
    finally:
        _listeners.reset(token)
        with _lock:
            _running.remove(listener)
            if not _running:
                pre_delete.disconnect(_before_delete)


def has_delete_receivers(model: type[Model]) -> bool:
    """Return whether the site's code is told when a row of this model is deleted."""
    if model._meta.auto_created:
        return False
    with _lock:
        before = model in _heard_by_site if _running else pre_delete.has_listeners(model)
    return before or post_delete.has_listeners(model)


def _before_delete(instance: Model, **kwargs: Any) -> None:
    for listener in _listeners.get():
        listener(instance)
