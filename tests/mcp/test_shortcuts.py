"""The usual call takes shortcuts. Each gives what the plain way gives."""

import json

from hypothesis import example, given, settings
from hypothesis import strategies as st
from mcp.shared.inbound import InboundLadderRejection, classify_inbound_request
from mcp_types import CLIENT_CAPABILITIES_META_KEY

from handrail import Result
from handrail.mcp import ProtocolError, result_of
from handrail.mcp.protocol.formats import LATEST, VERSION_KEY, encode_outputs
from handrail.mcp.protocol.peers import from_envelope

quickly = settings(max_examples=300, derandomize=True, database=None, deadline=None)
ABSENT = object()
ENCODED = "=?base64?YWRk?="
USUAL = {"version": LATEST.name, "method": "tools/call", "name": "add"}
ODD = [ABSENT, None, 1, [], "", "add", "other", ENCODED, "2025-11-25", "tools/list", "prompts/get"]
# A change is to the body, to a header, or to both alike.
changes = st.lists(
    st.tuples(
        st.sampled_from([*USUAL, "capabilities", "meta"]),
        st.sampled_from(ODD),
        st.sampled_from([(True, False), (False, True), (True, True)]),
    ),
    max_size=2,
)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=5,
)


def given_only(members):
    return {name: value for name, value in members.items() if value is not ABSENT}


@quickly
@given(changes)
@example([("name", ENCODED, (True, True))])
@example([("version", "2025-11-25", (True, True))])
@example([("capabilities", ABSENT, (True, False))])
def test_a_call_is_refused_whenever_the_sdk_refuses_it(changes):
    body, sent = {**USUAL, "capabilities": {}}, dict(USUAL)
    for part, value, (in_body, in_header) in changes:
        if in_body and (isinstance(value, str) or part != "method"):
            body[part] = value
        if in_header and part in sent:
            sent[part] = value if isinstance(value, str) else None
    meta = given_only({VERSION_KEY: body["version"], CLIENT_CAPABILITIES_META_KEY: body["capabilities"]})
    message = {"method": body["method"], "params": given_only({"name": body["name"], "_meta": body.get("meta", meta)})}
    headers = {"mcp-protocol-version": sent["version"], "mcp-method": sent["method"], "mcp-name": sent["name"]}
    route = classify_inbound_request(message, headers=headers)
    try:
        answer = from_envelope(message, tuple(sent.values())).revision.name
    except ProtocolError as error:
        answer = error.message
    if isinstance(route, InboundLadderRejection):
        assert answer == route.message
    elif isinstance(route.client_capabilities, dict):
        assert answer == route.protocol_version


@settings(quickly, max_examples=60)
@given(st.dictionaries(st.text(), values, max_size=3))
def test_outputs_alone_are_encoded_as_any_result_is(outputs):
    assert json.loads(encode_outputs(outputs, LATEST.complete)) == {"resultType": "complete"} | result_of(
        Result(outputs)
    )
