"""Wagtail's pages and snippets as entities. Add this app to ``INSTALLED_APPS``, and call ``expose_all``."""

from typing import Any

from django.db.models import Model

__all__ = ["expose", "expose_all"]


def expose(model: type[Model], **options: Any) -> None:
    """Expose one page type, snippet or other model of Wagtail's admin. It takes ``entities.expose``'s options."""
    # Django imports this module before any model can be imported.
    from handrail.contrib.wagtail import exposing

    exposing.expose(model, **options)


def expose_all(**options: Any) -> None:
    """Expose all of Wagtail's content that is not exposed yet. It takes ``entities.expose``'s options."""
    from handrail.contrib.wagtail import exposing

    exposing.expose_all(**options)
