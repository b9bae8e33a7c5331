"""These tests need Wagtail and requirements-wagtail.txt. Run them with ``make test-wagtail``.

That leaves out tests/conftest.py, which needs the example site.
"""

import pytest
from django.apps import apps

from tests.browsers import browser, page  # noqa: F401 - fixtures

if not apps.is_installed("tests.wagtail.cms"):
    collect_ignore_glob = ["*"]


@pytest.fixture
def site(db):
    """The site's first pages and its users."""
    from tests.wagtail.content import Content

    return Content()
