"""Each package's change page can be rendered for its buttons, and none is taken for one that is not."""

import pytest
from django.apps import apps

CASES = apps.get_app_config("demo").cases
BUTTONS = {
    "fsm-2": ["publish"],
    "import-export": ["export-item"],
    "object-actions": ["mark_paid"],
    "submit-buttons": ["approve"],
}


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if not {"load", "change"} & {*case.refuses}])
def test_a_row_has_only_the_buttons_that_its_page_adds(start, name, caplog):
    tools = start(CASES[name]).tools
    of_type = [action["name"] for action in tools.call("entity_describe", type=tools.type)["actions"]]
    assert [action for action in tools.actions() if action not in of_type] == BUTTONS.get(name, [])
    assert not [record for record in caplog.records if record.name == "handrail" and record.exc_info]
