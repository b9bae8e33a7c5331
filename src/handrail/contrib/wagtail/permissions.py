"""This module finds the site's models for pages, images and documents, and Wagtail's permission policy for each."""

from importlib import import_module
from typing import Any

from django.apps import apps
from wagtail import permissions

from handrail.contrib.wagtail.fields import BasePage

KINDS = ("page", "image", "document")


def model_of(kind: str) -> Any:
    """Return the site's model for one of ``KINDS``, or ``None`` if its app is not installed."""
    if kind == "page":
        return BasePage
    app = f"wagtail.{kind}s"
    return getattr(import_module(app), f"get_{kind}_model")() if apps.is_installed(app) else None


def permission_policy(kind: str) -> Any:
    """Return Wagtail's permission policy for one of ``KINDS``. From Wagtail 8 a site may register its own."""
    if registry := getattr(permissions, "policy_registry", None):
        return registry.get_by_type(model_of(kind))
    if kind == "page":
        return permissions.page_permission_policy
    return import_module(f"wagtail.{kind}s.permissions").permission_policy
