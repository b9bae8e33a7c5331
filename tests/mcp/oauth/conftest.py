import sys
from types import ModuleType

import pytest
from django.core.cache import cache
from django.test import override_settings
from oauth2_provider import cimd

from tests.mcp.oauth.logins import App
from tests.mcp.oauth.publisher import is_publisher, publishing


@pytest.fixture(autouse=True, scope="module")
def _urls():
    with override_settings(ROOT_URLCONF="tests.mcp.oauth.urls"):
        yield


@pytest.fixture(autouse=True)
def _fresh():
    cache.clear()  # the toolkit remembers failed fetches there


@pytest.fixture
def route(settings, monkeypatch):
    """Make the given patterns the site's URLs."""

    def route(*patterns):
        module = ModuleType("tests_oauth_routes")
        module.urlpatterns = list(patterns)
        monkeypatch.setitem(sys.modules, module.__name__, module)
        settings.ROOT_URLCONF = module.__name__

    return route


@pytest.fixture
def guarded_publisher(tmp_path, monkeypatch):
    """A publisher whose certificate the site trusts, and whose address it refuses, as any site does."""
    with publishing(tmp_path / "publisher.pem") as publisher:
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "publisher.pem"))
        yield publisher


@pytest.fixture
def publisher(guarded_publisher, monkeypatch):
    monkeypatch.setattr(cimd, "_ip_is_public", is_publisher)
    return guarded_publisher


@pytest.fixture
def app(editor):
    """A registered client, and the editor's browser."""
    return App.registered(editor)
