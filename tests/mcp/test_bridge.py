import json
import subprocess
import sys
import threading
from dataclasses import replace
from typing import Any

import jsonschema
import pytest
from django.db import connection, connections
from hypothesis import HealthCheck, given
from hypothesis import settings as examples
from hypothesis import strategies as st
from mcp_types.methods import CLIENT_REQUESTS, validate_server_result

from blog.models import Tag
from handrail import ANY_USER, DefinitionError, Transform, register_transform, tokens, tool, unregister_transform
from handrail.mcp import INVOKER, Catalogue, Server, servers
from tests.mcp import offers
from tests.mcp.clients import LATEST, OLDER, Wire, details, messages
from tests.servers import environment

SERVER_INFO = {"io.modelcontextprotocol/serverInfo": {"name": "under-test", "version": "1"}}


def test_a_success_has_outputs_twice_and_its_metadata_once(wire):
    assert wire.call("add_numbers", a=2, b="3") == {
        "resultType": "complete",
        "content": [{"type": "text", "text": "Added."}, {"type": "text", "text": '{"total":5}'}],
        "structuredContent": {"total": 5},
        "isError": False,
        "_meta": {**SERVER_INFO, "preview": "only for the page"},
    }


def test_only_an_input_failure_carries_the_schema_and_the_tools_own_metadata(wire):
    failure = wire.call("go_wrong", how="input")
    assert details(failure) == {
        "category": "input",
        "errors": [{"path": "how", "message": "Not that."}],
        "input_schema": wire.tools()["go_wrong"]["inputSchema"],
    }
    assert failure["_meta"] == {**SERVER_INFO, "own": True}
    assert "structuredContent" not in failure


@pytest.mark.parametrize(("how", "said"), [("tool", "The printer is on fire."), ("crash", "KeyError")])
def test_a_runtime_failure_shows_nothing_of_the_inside(wire, how, said):
    failure = wire.call("go_wrong", how=how)
    assert details(failure) == {"category": "runtime"}
    assert said in failure["content"][0]["text"]
    assert failure.pop("_meta") == SERVER_INFO
    assert set(failure) == {"resultType", "content", "isError"}
    assert "secret" not in json.dumps(failure)


def test_a_user_sees_and_calls_only_permitted_tools(wire, contributor):
    limited = Wire(tokens.issue(contributor)[1])
    assert "create_tag" in wire.tools()
    assert "create_tag" not in limited.tools()
    assert details(limited.call("create_tag", name="x")) == {"category": "access"}
    assert "create_tag" not in limited.error("tools/call", name="create_tags")["message"].partition(". ")[2]
    assert 'Did you mean "create_tag"' in wire.error("tools/call", name="create_tags")["message"]
    assert not Tag.objects.exists()


def test_a_listed_tool_has_annotations_and_exactly_its_own_meta(wire):
    listed = wire.tools()
    assert listed["add_numbers"]["_meta"] == {"ui": {"resourceUri": "ui://test/page"}, "own": [1, None]}
    assert "_meta" not in listed["create_tag"]
    assert listed["add_numbers"]["annotations"]["readOnlyHint"]
    assert listed["create_tag"]["annotations"] == {
        "readOnlyHint": False,
        "destructiveHint": True,
        "idempotentHint": False,
        "openWorldHint": False,
    }


def test_the_list_follows_a_new_transform(wire):
    class Shout(Transform):
        def definition(self, definition, invoker):
            return replace(definition, description=definition.description.upper())

    assert wire.tools()["create_tag"]["description"] == "Create a tag."
    register_transform(Shout)
    try:
        assert wire.tools()["create_tag"]["description"] == "CREATE A TAG."
    finally:
        unregister_transform(Shout)


def test_requests_follow_the_servers_current_catalogue(wire, monkeypatch):
    wire.tools()
    current = Catalogue([offers.add_numbers.variant(description="Add one.", locked={"b": 1})])
    monkeypatch.setattr(offers.server, "catalogue", lambda: current)
    assert {name: entry["description"] for name, entry in wire.tools().items()} == {"add_numbers": "Add one."}
    assert wire.call("add_numbers", a=1)["structuredContent"] == {"total": 2}
    assert wire.error("tools/call", name="create_tag")["code"] == -32602


@pytest.mark.parametrize("revision", [LATEST, *OLDER])
def test_every_result_fits_its_revisions_schema(token, revision):
    wire = Wire(token, revision=revision)
    requests = [
        ("tools/list", {}),
        ("tools/call", {"name": "show_media"}),
        ("tools/call", {"name": "go_wrong", "arguments": {}}),
        ("resources/list", {}),
        ("resources/templates/list", {}),
        ("resources/read", {"uri": "blog://style"}),
        ("prompts/list", {}),
        ("prompts/get", {"name": "pitch", "arguments": {"topic": "ferries"}}),
        ("server/discover" if revision == LATEST else "ping", {}),
    ]
    for method, params in requests:
        result = wire.result(method, **params)
        validate_server_result(method, revision, result)
        assert ("resultType" in result) == (revision == LATEST)


def test_the_oldest_revision_gets_a_link_as_text(token):
    assert Wire(token, revision="2025-06-18").call("show_media")["content"][1]["type"] == "resource_link"
    assert Wire(token, revision="2025-03-26").call("show_media")["content"][1]["text"] == "Style guide: blog://style"


@pytest.mark.parametrize(("asked", "agreed"), [*zip(OLDER, OLDER, strict=True), ("1999-01-01", "2025-11-25")])
def test_the_handshake_agrees_on_a_revision(token, asked, agreed):
    introduction = Wire(token, revision=asked).introduction
    assert (introduction["protocolVersion"], introduction["instructions"]) == (agreed, "Be brief.")


def test_a_server_advertises_and_answers_only_what_it_has(wire, db):
    bare = Wire(path="/bare")
    assert set(bare.result("server/discover")["capabilities"]) == {"tools", "logging"}
    assert bare.send("prompts/list").status_code == 404
    assert set(wire.result("server/discover")["capabilities"]) > {"resources", "prompts", "completions"}


@pytest.mark.parametrize("revision", [LATEST, "2025-11-25"])
def test_a_call_that_reports_nothing_is_plain_json_from_the_requests_thread(token, revision):
    wire = Wire(token, revision=revision)
    wire.call("describe_call")
    response = wire.send("tools/call", name="describe_call", _meta={"progressToken": 1})
    seen = response.json()["result"]["structuredContent"]["result"]
    assert seen["thread"] == threading.get_ident()
    assert (seen["user"], seen["request_user"], seen["credential"], seen["client"]) == (
        "editor",
        "editor",
        "laptop",
        "wire",
    )


def test_a_forged_session_is_unknown_and_none_is_needed(token):
    wire = Wire(token, revision="2025-11-25")
    assert wire.send("ping", {"Mcp-Session-Id": wire.headers["Mcp-Session-Id"] + "x"}).status_code == 404
    del wire.headers["Mcp-Session-Id"]
    assert wire.call("add_numbers", a=1, b=1)["structuredContent"] == {"total": 2}


def test_only_the_oldest_revision_takes_a_batch(token):
    call = {
        "jsonrpc": "2.0",
        "id": 1,
        "method": "tools/call",
        "params": {"name": "create_tag", "arguments": {"name": "x"}},
    }
    batch = [call, {"jsonrpc": "2.0", "method": "notifications/initialized"}, 5]
    assert Wire(token, revision="2025-06-18").post(batch).status_code == 400
    assert not Tag.objects.exists()
    made, refused = Wire(token, revision="2025-03-26").post(batch).json()
    assert made["result"]["structuredContent"] == {"result": Tag.objects.get().pk}
    assert refused["error"]["code"] == -32600


def test_headers_must_agree_with_the_body(wire):
    response = wire.send("tools/call", {"Mcp-Name": "add_numbers"}, name="create_tag", arguments={"name": "x"})
    assert (response.status_code, response.json()["error"]["code"]) == (400, -32020)
    assert not Tag.objects.exists()


@pytest.mark.parametrize(
    ("body", "said"),
    [
        (b" ", "not JSON"),
        (b'{"jsonrpc": "2.0", "id": NaN}', "not JSON"),
        (b"\xff\xfe", "not JSON"),
        (b"[" * 5000, "nesting"),
        (b'{"id": 1, "method": "ping"}', "jsonrpc"),
        (b'{"jsonrpc": "2.0", "id": true, "method": "ping"}', '"id"'),
        (b'{"jsonrpc": "2.0", "id": 1, "method": "ping", "params": []}', '"params"'),
    ],
)
def test_a_malformed_body_is_refused_with_its_fault(wire, body, said):
    response = wire.post(body)
    assert response.status_code == 400
    assert said in response.json()["error"]["message"]


def test_malformed_parameters_are_named(wire):
    assert "params.arguments" in wire.error("tools/call", name="add_numbers", arguments=[1])["message"]


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.sampled_from(["", "pitch", "add_numbers", "blog://tags/1", "\x00"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["a", "name", "type"]), inner),
    max_leaves=4,
)
NAMES = "name uri arguments cursor level ref argument requestState inputResponses notifications capabilities"


@examples(max_examples=300, suppress_health_check=list(HealthCheck))
@given(
    method=st.sampled_from(sorted({method for method, _ in CLIENT_REQUESTS})),
    params=st.dictionaries(st.sampled_from(NAMES.split()), VALUES, max_size=3),
    older=st.booleans(),
)
def test_no_near_valid_request_breaks_the_server(token, method, params, older):
    response = Wire(token, revision="2025-11-25" if older else LATEST).send(method, **params)
    *_, last = messages(response)
    assert last["id"] == 7
    assert last.get("error", {}).get("code") != -32603


@tool(permission=ANY_USER, operation="read")
def keep_anything(value: Any, many: list[Any], maybe: Any = None) -> Any:
    """Return the value."""
    return value


@given(VALUES | st.floats(allow_nan=False, allow_infinity=False))
def test_any_value_is_published_as_every_type(value):
    definition = keep_anything.definition(INVOKER)
    jsonschema.validate({"value": value, "many": [value]}, definition.input_schema)
    jsonschema.validate({"result": value}, definition.output_schema)
    inputs = definition.input_schema["properties"]
    assert len(inputs["value"]["anyOf"]) == len(inputs["many"]["items"]["anyOf"]) == 6
    assert {"type": "null"} not in inputs["maybe"]["anyOf"]


def test_other_methods_and_media_types_are_told_what_to_do(wire):
    assert wire.browser.get("/mcp/", headers=wire.headers)["Allow"] == "POST"
    assert wire.browser.post("/mcp", "{}", "text/plain", headers=wire.headers).status_code == 415


@pytest.mark.parametrize(
    ("host", "origin", "status"),
    [
        ("site.example", "https://site.example", 200),
        ("localhost:8000", "http://localhost:8000", 200),
        ("site.example", "https://friend.example", 200),
        ("site.example", "https://other.example", 403),
        ("site.example", "null", 403),
        ("localhost:8000", "http://localhost:3000", 403),
        ("rebound.example", "http://rebound.example", 403),
    ],
)
def test_only_the_sites_own_and_listed_origins_may_call(wire, settings, host, origin, status):
    settings.ALLOWED_HOSTS = ["site.example", "*"]
    settings.HANDRAIL = {"ALLOWED_ORIGINS": ["https://Friend.example/"]}
    assert wire.send("tools/list", {"Host": host, "Origin": origin}).status_code == status


@pytest.mark.django_db(transaction=True, databases=["default", "other"])
def test_login_required_middleware_and_atomic_requests_leave_the_endpoint_alone(token, settings, monkeypatch):
    settings.MIDDLEWARE = [*settings.MIDDLEWARE, "django.contrib.auth.middleware.LoginRequiredMiddleware"]
    for alias in connections:
        monkeypatch.setitem(connections.settings[alias], "ATOMIC_REQUESTS", True)

    @tool(permission=ANY_USER, operation="read")
    def in_transaction() -> list[bool]:
        """Say whether each database is in a transaction."""
        return [connection.in_atomic_block, connections["other"].in_atomic_block]

    monkeypatch.setattr(offers.server, "catalogue", lambda: Catalogue([in_transaction]))
    assert Wire(token).call("in_transaction")["structuredContent"] == {"result": [False, False]}


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"tools": [print]}, "@tool"),
        ({"tools": [offers.add_numbers, offers.create_tag.variant(name="add_numbers")]}, "two tools"),
        ({"resources": [offers.pitch]}, "@resource"),
        ({"auth": None}, "Anonymous"),
        ({"auth": []}, "Anonymous"),
    ],
)
def test_a_wrong_server_names_its_fix(options, said):
    with pytest.raises(DefinitionError, match=said):
        Server("wrong", **options)
    assert "wrong" not in servers()


def test_defining_a_server_does_not_import_the_sdk(db):
    code = "import django, sys; django.setup(); import tests.mcp.offers; print('mcp_types' in sys.modules)"
    done = subprocess.run([sys.executable, "-c", code], env=environment(), capture_output=True, text=True, check=True)
    assert done.stdout == "False\n"
