import sys
from types import ModuleType

import pytest
from django.core.checks import run_checks
from django.urls import include, path

from handrail.mcp import Server


@pytest.fixture
def warnings_for(settings, monkeypatch):
    monkeypatch.setattr("handrail.mcp.server._servers", {})

    def check(*patterns):
        urls = ModuleType("paths_urls")
        urls.urlpatterns = list(patterns)
        monkeypatch.setitem(sys.modules, urls.__name__, urls)
        settings.ROOT_URLCONF = urls.__name__
        return [message.msg for message in run_checks(tags=["handrail"]) if message.id == "handrail.W003"]

    return check


def test_a_server_behind_another_at_the_same_url_is_reported(warnings_for):
    found = warnings_for(*Server("one", path="api/mcp").urls, path("api/", include(Server("two").urls)))
    assert found == ["No client can reach server 'two': an earlier one, 'one', answers at /api/mcp."]


def test_servers_with_urls_of_their_own_are_not(warnings_for):
    nested = path("api/", include(Server("three").urls))
    assert warnings_for(*Server("one").urls, *Server("two", path="other").urls, nested) == []
