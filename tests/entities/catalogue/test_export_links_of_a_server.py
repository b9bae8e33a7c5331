"""An export's link obeys the rules that an administrator sets later for the server that made it."""

import pytest

from handrail import tokens
from handrail.models import ToolConfiguration
from newsroom.urls import server
from tests.entities.catalogue.test_export_links import _site_url, link_by  # noqa: F401
from tests.exports import browser_of, fetch


@pytest.mark.parametrize(
    ("rule", "status"),
    [
        ({"enabled": False}, 403),
        ({"locked": {"type": "blog.author"}}, 403),
        ({"groups": ["Auditors"]}, 403),
        ({"description": "Export the rows."}, 200),
        ({"enabled": False, "server": "another"}, 200),
    ],
)
def test_a_rule_for_its_server_holds_for_an_earlier_link(editor, rule, status):
    url = link_by(tokens.issue(editor)[1])
    ToolConfiguration.objects.create(**{"tool": "entity_export", "server": server.name} | rule)
    response = fetch(browser_of(editor), url)
    assert response.status_code == status
    response.getvalue()
