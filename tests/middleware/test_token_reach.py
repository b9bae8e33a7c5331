"""Whether a token reaches a tool is asked with the token's own session keys, whoever looks at the page."""

from django.contrib import admin

from handrail import tokens
from tests.middleware import site
from tests.middleware.callers import log_in


def test_the_page_judges_each_token_in_its_own_tenant(use, editor, monkeypatch):
    use("by_session")
    monkeypatch.setattr(admin.site, "has_permission", lambda request: site.tenant() != "closed")
    for name, session in [("Open", {"tenant": "north"}), ("Closed", {"tenant": "closed"}), ("Unknown", None)]:
        tokens.issue(editor, name=name, tools=["entity_list"], session=session)
    rows = log_in(editor, tenant="south").get("/admin/handrail/connection/").context["rows"]
    faults = {row["connection"].name: row["fault"] for row in rows}
    assert faults == {"Open": "", "Closed": "Reaches no tool", "Unknown": ""}
