import itertools
import json
from types import SimpleNamespace

import pytest

from handrail import tokens
from handrail.mcp.transports import limits
from tests.mcp.clients import Wire
from tests.queries import captured_queries

_minutes = itertools.count(1, 10)


@pytest.fixture
def clock(monkeypatch):
    """Stands 15 seconds into a minute that no other test has counted in."""
    clock = SimpleNamespace(now=next(_minutes) * 60 + 15)
    monkeypatch.setattr(limits, "time", SimpleNamespace(time=lambda: clock.now))
    return clock


def status(wire):
    return wire.send("tools/call", name="add_numbers", arguments={"a": 1, "b": 2}).status_code


def test_a_body_may_pass_djangos_limit_for_forms_but_not_its_own(wire, settings):
    settings.DATA_UPLOAD_MAX_MEMORY_SIZE = 1000
    settings.HANDRAIL = {"MAX_BODY_BYTES": 5000}
    assert wire.call("echo_text", text="x" * 4000)["structuredContent"] == {"result": "x" * 4000}
    response = wire.send("tools/call", name="echo_text", arguments={"text": "x" * 5000})
    assert response.status_code == 413
    assert "5000 bytes (MAX_BODY_BYTES)" in response.json()["error"]["message"]


def test_calls_past_the_limit_are_refused_for_that_user_until_the_next_minute(
    wire, editor, contributor, settings, clock
):
    settings.HANDRAIL = {"MAX_CALLS_PER_MINUTE": 3}
    assert [status(wire) for _ in range(4)] == [200, 200, 200, 429]
    refusal = Wire(tokens.issue(editor)[1]).send("tools/call", name="add_numbers")
    assert (refusal.status_code, refusal["Retry-After"]) == (429, "45")
    assert "3 calls a minute (MAX_CALLS_PER_MINUTE)" in refusal.json()["error"]["message"]
    assert "add_numbers" in wire.tools()
    assert status(Wire(tokens.issue(contributor)[1])) == 200
    clock.now += 45
    assert status(wire) == 200


@pytest.mark.parametrize("limit", [10, 500])
def test_the_limit_holds_across_workers(wire, settings, clock, monkeypatch, limit):
    settings.HANDRAIL = {"MAX_CALLS_PER_MINUTE": limit}
    memories = [{} for _ in range(4)]
    statuses = []
    for memory in itertools.islice(itertools.cycle(memories), limit + 60):
        monkeypatch.setattr(limits, "_minutes", memory)
        statuses.append(status(wire))
    assert set(statuses[:limit]) == {200}
    assert statuses.count(200) <= limit + len(memories) * (limit // 50)


def test_ordinary_calls_write_nothing(wire, clock):
    status(wire)
    with captured_queries() as queries:
        assert {status(wire) for _ in range(100)} == {200}
    assert {query["sql"].split()[0] for query in queries} == {"SELECT"}


@pytest.mark.parametrize(
    ("text", "status"),
    [
        ("a,b:[c]" * 100, 200),
        ('\\",' * 200 + "\\", 200),
        (json.dumps([[]] * 100), 413),
        ("\n" + json.dumps([0] * 100), 413),
    ],
)
def test_json_values_are_counted_and_the_commas_of_plain_text_are_not(wire, settings, text, status):
    settings.HANDRAIL = {"MAX_VALUES": 100}
    assert wire.send("tools/call", name="echo_text", arguments={"text": text}).status_code == status
    assert "MAX_VALUES" in wire.error("tools/call", name="echo_text", arguments={"text": [0] * 100})["message"]
