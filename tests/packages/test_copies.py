"""With each package, a copy that is saved reads as its original does, apart from what the reply says was not copied."""

import pytest
from django.apps import apps

CASES = apps.get_app_config("demo").cases
# With django-guardian, the user has no right to the row that they add.
COPIED = [name for name, case in CASES.items() if name != "guardian" and not {"add", "load", "change"} & case.refuses]


def without_ids(value):
    if isinstance(value, list):
        return [without_ids(item) for item in value]
    return (
        {name: without_ids(item) for name, item in value.items() if name != "id"} if isinstance(value, dict) else value
    )


@pytest.mark.parametrize("name", COPIED)
def test_a_copy_reads_as_its_original(start, name):
    case = CASES[name]
    tools = start(case).tools
    original = f"{tools.type}:{case.row}"
    fields = [each for each in tools.call("entity_describe", entity=original)["fields"] if each["writable"]]
    include = [each["name"] for each in fields if each["type"] in ("inline", "many_to_many")]
    left = tools.call("entity_new", copy_of=original, include=include)["not_copied"]
    values = {field: value for field, value in case.add.items() if field in left}
    before = tools.call("entity_load", type=tools.type, id=original)["values"]
    copy = tools.call("entity_new", copy_of=original, include=include, values=values)["entity"]
    after = tools.call("entity_load", type=tools.type, id=tools.call("entity_save", entity=copy)["ref"])["values"]
    compared = [each["name"] for each in fields if each["name"] in before.keys() - left.keys()]
    assert compared
    assert without_ids({field: after[field] for field in compared}) == without_ids({f: before[f] for f in compared})
