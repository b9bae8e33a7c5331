"""What the log and the error mail say of a crash holds no argument."""

import logging

from django.core import mail
from django.utils.log import AdminEmailHandler

from handrail import ANY_USER, testing, tool
from handrail.mcp import Server
from tests.wire import refused

SECRET = "hunter" + "2"


@tool(permission=ANY_USER, operation="read")
def mistyped(password: str, crash: bool = False) -> int:
    """Crash, or return the wrong type."""
    return 1 / 0 if crash else password


def test_an_error_mail_lists_no_argument(editor, settings, monkeypatch):
    monkeypatch.setattr(logging.getLogger("handrail"), "handlers", [handler := AdminEmailHandler(include_html=True)])
    monkeypatch.setattr(handler, "send_mail", lambda *parts, **options: mail.outbox.append(f"{parts} {options}"))
    settings.ADMINS = ["admin@example.org"]
    refused("runtime", editor, mistyped, password=SECRET, crash=True)
    assert "ZeroDivisionError" in mail.outbox[0]
    assert SECRET not in mail.outbox[0]


def test_a_broken_output_is_logged_without_its_value(editor, caplog):
    refused("runtime", editor, mistyped, password=SECRET)
    assert "valid integer" in caplog.text
    assert SECRET not in caplog.text


def test_a_limited_tokens_refusal_is_logged_as_any_call_is(editor, caplog):
    caplog.set_level(logging.INFO, "handrail.calls")
    client = testing.Client(Server("limited", tools=[mistyped]), editor, tools=["another"])
    assert client.call("mistyped", {"password": SECRET}).category == "access"
    assert [record.handrail["outcome"] for record in caplog.records] == ["access"]
