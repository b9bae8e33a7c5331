import pytest
from django.contrib.admin.models import LogEntry
from django.contrib.auth.models import User

from handrail import tokens
from handrail.models import Token
from tests.mcp.clients import Wire

TOKENS = "/admin/handrail/token/"


def make(client, **values):
    return client.post(TOKENS + "add/", {"days": 30, **values})


def revoke(client, *chosen):
    return client.post(TOKENS, {"action": "revoke", "_selected_action": [token.pk for token in chosen]})


def test_a_secret_is_shown_once_and_kept_nowhere(signed_in, editor):
    client = signed_in(editor, "add_token")
    response = make(client, name="laptop", read_only="on", tools=["hail", "entity_save"])
    secret, token = response.context["secret"], Token.objects.get()
    assert secret in response.text
    assert "no-store" in response["Cache-Control"]
    assert list(Wire(secret, path="/desk").tools()) == ["hail"]
    later = [client.get(url).text for url in (TOKENS, f"{TOKENS}{token.pk}/change/", f"{TOKENS}{token.pk}/history/")]
    kept = str([later, dict(client.session), client.cookies.output(), list(LogEntry.objects.values())])
    assert token.prefix in kept
    assert secret not in kept
    assert token.digest not in kept


def test_only_a_superuser_makes_a_token_for_someone_else(signed_in, editor, contributor, chief):
    every = ("add_token", "change_token", "view_token", "delete_token", "change_user")
    secret = make(signed_in(contributor, *every), user="editor").context["secret"]
    assert tokens.verify(secret).user == contributor
    assert tokens.verify(make(signed_in(chief), user=" editor ").context["secret"]).user == editor


def test_nobody_edits_a_token(signed_in, chief, editor):
    token, secret = tokens.issue(editor, read_only=True)
    assert signed_in(chief).post(f"{TOKENS}{token.pk}/change/", {"user": chief.pk}).status_code == 403
    assert tokens.verify(secret).user == editor


def test_making_one_needs_the_permission(signed_in, editor):
    assert make(signed_in(editor, "view_token", "change_token")).status_code == 403


@pytest.mark.parametrize(
    ("values", "field"),
    [({"user": "nobody"}, "user"), ({"user": "gone"}, "user"), ({"days": 0}, "days"), ({"tools": "x"}, "tools")],
)
def test_a_token_that_could_not_work_is_refused(signed_in, chief, values, field):
    User.objects.create_user("gone", is_active=False)
    assert list(make(signed_in(chief), **{"user": "chief", **values}).context["adminform"].form.errors) == [field]
    assert not Token.objects.exists()


def test_people_see_and_revoke_their_own(signed_in, editor, contributor):
    (own, secret), (other, _) = tokens.issue(contributor), tokens.issue(editor)
    client = signed_in(contributor, "add_token")
    assert list(client.get(TOKENS).context["cl"].result_list) == [own]
    assert client.post(f"{TOKENS}{other.pk}/revoke/").status_code == 404
    assert client.get(f"{TOKENS}{own.pk}/revoke/").status_code == 405
    revoke(client, own, other)
    assert list(Token.objects.filter(revoked_at=None)) == [other]
    assert Wire(secret, path="/desk").send("tools/list").status_code == 401


def test_revoking_anothers_needs_the_change_permission(signed_in, editor, contributor):
    other, _ = tokens.issue(editor)
    client = signed_in(contributor, "add_token", "view_token")
    assert client.post(f"{TOKENS}{other.pk}/revoke/").status_code == 403
    revoke(client, other)
    assert Token.objects.get().is_live
    signed_in(contributor, "change_token").post(f"{TOKENS}{other.pk}/revoke/")
    assert not Token.objects.get().is_live
    assert LogEntry.objects.get().user == contributor


def test_a_token_does_not_stand_in_the_way_of_deleting_its_user(signed_in, contributor):
    leaver = User.objects.create_user("leaver")
    token, _ = tokens.issue(leaver)
    client = signed_in(contributor, "delete_user", "view_token")
    assert client.post(f"{TOKENS}{token.pk}/delete/", {"post": "yes"}).status_code == 403
    assert client.post(f"/admin/auth/user/{leaver.pk}/delete/", {"post": "yes"}).status_code == 302
    assert not Token.objects.exists()
