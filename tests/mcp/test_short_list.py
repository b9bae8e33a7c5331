"""The ready-made tools' entries in ``tools/list`` are short, and still true."""

import jsonschema
import pytest

from handrail import entities
from handrail.entities.query.filters import MAX_DEPTH, MAX_LOOKUPS
from handrail.entities.query.paging import MAX_ORDER
from handrail.entities.query.selection import MAX_RELATIONS
from handrail.mcp import INVOKER
from tests.callers.offers import who_calls
from tests.wire import WIRE, ref


def schemas(name):
    [found] = [tool.definition(INVOKER) for tool in entities.TOOLS if tool.name == name]
    return found.input_schema["properties"], found.output_schema


@pytest.mark.parametrize("tool", entities.TOOLS, ids=lambda tool: tool.name)
def test_no_argument_and_no_constant_output_is_left_out(tool):
    short, whole = tool.definition(INVOKER), tool.definition(WIRE)
    for name, argument in whole.input_schema["properties"].items():
        said = {key: value for key, value in argument.items() if key not in ("default", "items") or value}
        assert said.keys() <= short.input_schema["properties"][name].keys(), name
    assert short.output_schema.get("required") == whole.output_schema.get("required")
    assert {*whole.output_schema.get("required", ())} <= short.output_schema["properties"].keys()


def test_a_reply_keeps_the_outputs_that_the_schema_leaves_out(editor, article):
    [save] = [tool for tool in entities.TOOLS if tool.name == "entity_save"]
    outputs = save.run(editor, {"entity": ref(article), "values": {"title": "New"}}, invoker=INVOKER).outputs
    _, schema = schemas("entity_save")
    assert {"can_undo", "adjusted"} <= outputs.keys() - schema["properties"].keys()
    assert "approval_url" in schema["properties"]
    jsonschema.validate(outputs, schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(outputs | {"saved": "yes"}, schema)


def test_the_limits_of_filters_and_order_and_the_defaults_that_matter_are_stated():
    arguments, _ = schemas("entity_list")
    for limit in (f"{MAX_LOOKUPS} lookups", f"{MAX_DEPTH} levels", f"{MAX_RELATIONS} relations"):
        assert limit in arguments["filters"]["description"]
    assert f"At most {MAX_ORDER} fields" in arguments["order"]["description"]
    assert arguments["limit"]["default"] == 25
    assert "default" not in arguments["search"]


def test_the_sites_own_tools_keep_their_whole_schemas():
    assert who_calls.definition(INVOKER).output_schema == who_calls.definition(WIRE).output_schema
