"""These tests need requirements-packages.txt, and run with ``pytest --ds=tests.packages.settings tests/packages``."""

import pytest
from django.apps import apps

if not apps.is_installed("tests.packages.demo"):
    collect_ignore_glob = ["*"]

pytest.register_assert_rewrite("tests.packages.harness")


@pytest.fixture
def start(db, settings):
    """Return a function that makes a case's user and rows, and returns the ``Comparison`` for them."""
    from tests.packages.harness import Comparison

    def start(case):
        for name, value in case.settings.items():
            setattr(settings, name, value)
        return Comparison(case)

    return start


@pytest.fixture(autouse=True)
def _without_unfolds_patches(monkeypatch):
    """django-unfold's views patch the admin for the whole process, which breaks the pages of other packages."""
    from django.contrib.admin import helpers, options

    for module, name in ((helpers, "AdminForm"), (helpers, "Fieldline"), (options, "all_valid")):
        monkeypatch.setattr(module, name, getattr(module, name))
