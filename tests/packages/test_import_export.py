"""The export action asks for a format on a page of its own, and answers with a file."""

import json

from tests.packages.demo.import_export import CASES


def test_the_export_action_gives_a_link_to_the_chosen_rows(start):
    site = start(CASES["import-export"])
    call = {"action": "export_admin_action", "entities": [site.tools.ref()]}
    assert '"name": "format"' in site.tools.refusal("entity_action", **call)
    url = site.tools.call("entity_action", **call, inputs={"format": "json", "bookresource_id": False})["url"]
    assert json.loads(site.pages.get(url).getvalue()) == [{"name": "First"}]
