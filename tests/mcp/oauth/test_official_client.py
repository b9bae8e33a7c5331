"""Whole logins against real servers."""

from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest
from asgiref.sync import async_to_sync
from django.utils import timezone
from oauth2_provider.models import AccessToken, Application

from tests.mcp.oauth.logins import VERIFIER, works
from tests.mcp.oauth.official import Person, connect
from tests.mcp.oauth.publisher import chatgpt, claude, claude_code
from tests.servers import serve

pytestmark = pytest.mark.django_db(transaction=True)

SETTINGS = "tests.mcp.oauth.settings"


@async_to_sync
async def retitle(url, person, article, title, **options):
    async with connect(url, person, **options) as client:
        result = await client.call_tool(
            "entity_save", {"entity": f"blog.article:{article.pk}", "values": {"title": title}}
        )
    assert not result.is_error, result.content


@pytest.mark.parametrize("server", ["gunicorn", "uvicorn"])
@pytest.mark.server
def test_the_official_client_registers_logs_in_and_saves(server, editor, article):
    with serve(server=server, workers=2, settings=SETTINGS) as site:
        for path, mode, method in [
            ("/mcp", "auto", "none"),
            ("/mcp/", "legacy", "client_secret_post"),
            ("/mcp", "auto", "client_secret_basic"),
        ]:
            person = Person("editor", "write")
            retitle(site.url + path, person, article, method, mode=mode, token_endpoint_auth_method=method)

            article.refresh_from_db()
            assert article.title == method
            assert (person.client.token_endpoint_auth_method, person.tokens.scope) == (method, "mcp:read mcp:write")


@pytest.mark.parametrize(
    ("shape", "redirect_uri"),
    [(claude, None), (chatgpt, None), (claude_code, "http://localhost:53682/callback")],
)
@pytest.mark.server
def test_a_client_logs_in_by_its_document(shape, redirect_uri, publisher, editor, article):
    document, described = publisher.publish(shape), shape(publisher.origin)
    redirect_uri = redirect_uri or described["redirect_uris"][0]
    person = Person("editor", "write")
    with serve(settings=SETTINGS) as site:
        retitle(site.url + "/mcp", person, article, "By document", document=document, redirect_uri=redirect_uri)

    article.refresh_from_db()
    assert article.title == "By document"
    assert person.returned_to.startswith(f"{redirect_uri}?")
    assert f"<bdi>{described['client_name']}</bdi>" in person.pages[0]
    assert Application.objects.get().client_id == document
    assert [publisher.origin + path for path in publisher.requests] == [document]


@pytest.mark.server
def test_the_client_steps_up_to_write_then_refreshes_and_logs_in_again_once_revoked(editor, article):
    person = Person("editor", "read", "write", "write")
    with serve(workers=2, settings=SETTINGS) as site:
        retitle(site.url + "/mcp", person, article, "Stepped up")
        assert len(person.pages) == 2

        expired = person.tokens.access_token
        AccessToken.objects.update(expires=timezone.now())
        retitle(site.url + "/mcp", person, article, "Refreshed")
        assert len(person.pages) == 2
        assert person.tokens.access_token != expired

        for token in AccessToken.objects.all():
            token.refresh_token.revoke()
        retitle(site.url + "/mcp", person, article, "Logged in again")
        assert len(person.pages) == 3


@pytest.mark.server
def test_of_parallel_requests_with_one_code_or_refresh_token_exactly_one_wins(app):
    with (
        serve(workers=2, threads=4, settings=SETTINGS) as site,
        httpx2.Client(trust_env=False, timeout=60) as http,
        ThreadPoolExecutor(8) as pool,
    ):

        def race(**form):
            form["client_id"] = app.client_id
            replies = list(pool.map(lambda _: http.post(site.url + "/handrail/oauth/token", data=form), range(8)))
            assert sorted(reply.status_code for reply in replies) == [200] + [400] * 7
            return next(reply.json() for reply in replies if reply.is_success)

        for _ in range(3):
            form = {"code": app.code(), "code_verifier": VERIFIER, "redirect_uri": app.redirect_uri}
            # The losers have replayed the code, which ends what the winner got.
            assert not works(race(grant_type="authorization_code", **form)["access_token"])
            tokens = app.log_in()
            for _ in range(3):
                tokens = race(grant_type="refresh_token", refresh_token=tokens["refresh_token"])
            assert works(tokens["access_token"])
    assert AccessToken.objects.count() == 3
