"""A connection's whole life through nginx and HTTPS, with the official client and a client metadata document."""

import re
import ssl

import httpx2
import pytest
from django.utils import timezone
from oauth2_provider.models import AccessToken, Application

from handrail.models import Edit
from tests import docs
from tests.mcp.oauth.official import Person
from tests.mcp.oauth.publisher import claude
from tests.mcp.oauth.test_official_client import SETTINGS, retitle
from tests.proxies import behind_https
from tests.servers import serve

pytestmark = [pytest.mark.install, pytest.mark.django_db(transaction=True)]


@pytest.mark.parametrize("server", ["gunicorn", "uvicorn"])
def test_a_client_logs_in_saves_refreshes_and_is_ended_by_its_user(server, publisher, editor, article, tmp_path):
    certificate, document = tmp_path / "publisher.pem", publisher.publish(claude)
    trust = ssl.create_default_context(cafile=certificate)
    person = Person("editor", "write", "write", verify=trust)
    options = {"document": document, "redirect_uri": claude(publisher.origin)["redirect_uris"][0]}
    overrides = dict.fromkeys(["SECURE_SSL_REDIRECT", "SESSION_COOKIE_SECURE", "CSRF_COOKIE_SECURE"], True)
    overrides["SECURE_PROXY_SSL_HEADER"] = docs.run("docs/how-to/deploy.md").SECURE_PROXY_SSL_HEADER
    # Both servers believe a proxy on loopback by themselves, which would hide a fault in the manual's setting.
    distrust = ["--forwarded-allow-ips="]

    with (
        serve(server=server, settings=SETTINGS, overrides=overrides, options=distrust) as site,
        behind_https(site, certificate, tmp_path) as origin,
        httpx2.Client(base_url=origin, verify=trust, trust_env=False, timeout=60) as http,
    ):
        retitle(f"{origin}/mcp", person, article, "Through the proxy", **options)
        assert AccessToken.objects.get().resource == [f"{origin}/mcp"]
        assert (Application.objects.get().client_id, len(publisher.requests)) == (document, 1)

        first = person.tokens
        AccessToken.objects.update(expires=timezone.now())
        retitle(f"{origin}/mcp", person, article, "Refreshed", **options)
        assert (len(person.pages), person.tokens.refresh_token != first.refresh_token) == (1, True)
        (connection,) = {edit.connection for edit in Edit.objects.all()}

        page = person.log_in(http, "/admin/handrail/connection/")
        assert re.findall(r'name="end" value="(.*?)"', page.text) == [connection]
        assert "App published by 127.0.0.1" in page.text
        assert person.submit(http, page, end=connection).status_code == 302
        form = {"grant_type": "refresh_token", "client_id": document, "refresh_token": person.tokens.refresh_token}
        assert http.post("/handrail/oauth/token", data=form).json()["error"] == "invalid_grant"

        retitle(f"{origin}/mcp", person, article, "Allowed again", **options)
        assert (len(person.pages), Edit.objects.latest("pk").connection != connection) == (2, True)

    article.refresh_from_db()
    assert article.title == "Allowed again"
