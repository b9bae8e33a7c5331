"""django-otp's admin site admits a caller only if the login behind it passed a second factor."""

import json

import pytest
from django.contrib.auth.models import User
from django.test import Client
from django.urls import path
from django_otp.admin import OTPAdminSite
from django_otp.oath import totp
from django_otp.plugins.otp_totp.models import TOTPDevice

from handrail import entities, testing, tokens
from handrail.admin.tokens import TokenAdmin
from handrail.agents import Toolbox
from handrail.mcp import Server, Tokens
from handrail.mcp.oauth import OAuth
from handrail.models import Proposal, Token
from tests.mcp.oauth.logins import App, call, parameters
from tests.packages import urls
from tests.packages.demo.otp import Payout, site
from tests.wire import exposed, run

server = Server("payouts", tools=entities.TOOLS, auth=[Tokens(), OAuth()])
token_site = OTPAdminSite("tokens")
token_site.register(Token, TokenAdmin)
urlpatterns = [*urls.urlpatterns, path("tokens/", token_site.urls), *server.urls]
PAYOUTS = {"type": Payout._meta.label_lower}


@pytest.fixture
def root(db, settings):
    settings.ROOT_URLCONF = __name__
    Payout.objects.create(name="First")
    user = User.objects.create_superuser("root", password="secret")
    TOTPDevice.objects.create(user=user, name="Phone")
    return user


def verify(browser, login_url):
    device = TOTPDevice.objects.get()
    form = {"username": "root", "password": "secret", "otp_device": device.persistent_id}
    response = browser.post(login_url, form | {"otp_token": totp(device.bin_key)})
    assert response.status_code == 302
    return response


def result(token, tool="entity_list", **arguments):
    return call(token, tool, **(arguments or PAYOUTS)).json()["result"]


def test_a_token_from_a_verified_login_works_until_its_device_is_gone(root):
    verify(browser := Client(), "/tokens/login/")
    token = browser.post("/tokens/handrail/token/add/", {"user": "root", "days": 5}).context["secret"]
    (item,) = result(token)["structuredContent"]["items"]
    assert result(token, "entity_save", entity=item["ref"], values={"name": "Paid"})["structuredContent"]["saved"]
    TOTPDevice.objects.all().delete()
    assert "second factor" in result(token)["content"][0]["text"]


@pytest.mark.parametrize("session", [None, {}])
def test_every_other_caller_is_refused_with_the_reason(root, session):
    replies = [
        result(tokens.issue(root, session=session)[1]),
        testing.Client(server, root, session=session).call("entity_list", PAYOUTS).result,
    ]
    for reply in replies:
        assert json.loads(reply["content"][-1]["text"])["category"] == "access"
        assert "second factor" in reply["content"][0]["text"]
    outcomes = [
        run(User.objects.get(pk=root.pk), "entity_list", **PAYOUTS),
        Toolbox(root, server, session=session).call("entity_list", PAYOUTS),
        Toolbox(root, server, session=session, middleware=False).call("entity_list", PAYOUTS),
    ]
    assert [(one.category, "second factor" in one.message) for one in outcomes] == [("access", True)] * 3
    assert "entity_list" in testing.Client(server, root, session=session).tools()


def test_another_users_device_verifies_nobody(root):
    other = User.objects.create_superuser("other")
    token = tokens.issue(other, session={"otp_device_id": TOTPDevice.objects.get().persistent_id})[1]
    assert "second factor" in result(token)["content"][0]["text"]


def test_consent_asks_for_the_second_factor_and_the_connection_keeps_it(root):
    app = App.registered(root)
    for response in (app.answer(), app.ask()):
        assert response["Location"].startswith("/otp/login/")
        assert parameters(response["Location"])["next"] == app.link()
    assert verify(app.browser, response["Location"])["Location"] == app.link()
    assert not result(app.refresh(app.log_in()).json()["access_token"])["isError"]


def test_a_proposal_from_a_verified_login_can_be_approved(root):
    keys = {"otp_device_id": TOTPDevice.objects.get().persistent_id}
    with exposed(Payout, write=True, approval=True, site=site):
        result(
            tokens.issue(root, session=keys)[1], "entity_save", entity=f"{PAYOUTS['type']}:1", values={"name": "Paid"}
        )
        verify(browser := Client(), "/otp/login/")
        browser.post(f"/admin/handrail/proposal/{Proposal.objects.get().pk}/change/", {"decision": "approve"})
    assert Payout.objects.get().name == "Paid"
