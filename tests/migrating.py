"""Help for the tests that run migrations."""

from django.test import modify_settings


def few_apps():
    """Return a context manager that hides the apps which no test migrates. A migration builds every app's models."""
    unused = ["django_tasks_db", "oauth2_provider", "tests.ui.gallery", "tests.vault", "tests.zoo"]
    return modify_settings(INSTALLED_APPS={"remove": unused})
