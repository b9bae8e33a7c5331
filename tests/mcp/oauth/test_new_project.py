"""The manual's steps, in a project as startproject leaves it."""

import asyncio
import sys
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx2
import pytest

from tests import docs
from tests.browsers import screenshot
from tests.mcp.oauth.logins import CHALLENGE, VERIFIER, encoded, parameters
from tests.mcp.oauth.official import Person, connect
from tests.reader import Reader


@pytest.fixture
def site(tmp_path):
    with Reader(tmp_path, sys.executable) as reader:
        reader.run("django-admin startproject mysite .")
        for step in docs.blocks("README.md", "python")[1:]:
            reader.follow(replace(step, code=step.code.partition("urlpatterns +=")[0]))
        _install, *steps, _narrowing = docs.blocks("docs/how-to/oauth.md", "sh", "python")
        for step in steps:
            reader.follow(step)
        create = "python manage.py createsuperuser --username admin --email admin@example.org --noinput"
        reader.run(f"DJANGO_SUPERUSER_PASSWORD=admin {create}")
        yield f"http://{reader.address}"


@pytest.mark.project
def test_the_official_client_logs_in_to_a_new_project(site):
    async def create_group():
        async with connect(f"{site}/mcp", Person("admin", "write")) as client:
            draft = await client.call_tool("entity_new", {"type": "auth.group", "values": {"name": "Desk"}})
            return await client.call_tool("entity_save", {"entity": draft.structured_content["entity"]})

    assert asyncio.run(create_group()).structured_content["ref"] == "auth.group:1"


class Callback(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b"Connected")


@pytest.fixture
def callback():
    with ThreadingHTTPServer(("127.0.0.1", 0), Callback) as listener:
        threading.Thread(target=listener.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{listener.server_port}/callback"
        listener.shutdown()


@pytest.mark.browser
def test_a_person_logs_in_and_answers_in_a_browser(site, callback, page):
    described = {"client_name": "Desk assistant", "redirect_uris": [callback], "token_endpoint_auth_method": "none"}
    client_id = httpx2.post(f"{site}/handrail/oauth/register", json=described, trust_env=False).json()["client_id"]
    client = {"client_id": client_id, "redirect_uri": callback}
    query = client | {"response_type": "code", "code_challenge": CHALLENGE, "code_challenge_method": "S256"}
    link = f"{site}/handrail/oauth/authorize?{encoded(query)}"

    page.goto(link)
    screenshot(page, "oauth-login")
    page.fill("[name=username]", "admin")
    page.fill("[name=password]", "admin")
    page.click("[type=submit]")
    page.get_by_role("heading", name="Connect Desk assistant to mysite?").wait_for()
    screenshot(page, "oauth-consent")
    page.get_by_role("button", name="Deny").click()
    page.wait_for_url(f"{callback}?error=access_denied*")

    page.set_viewport_size({"width": 360, "height": 640})
    page.emulate_media(color_scheme="dark")
    page.goto(link)
    screenshot(page, "oauth-consent-phone")
    page.get_by_role("button", name="Allow reading only").click()
    page.wait_for_url(f"{callback}?code=*")
    form = client | {
        "grant_type": "authorization_code",
        "code": parameters(page.url)["code"],
        "code_verifier": VERIFIER,
    }
    assert httpx2.post(f"{site}/handrail/oauth/token", data=form, trust_env=False).json()["scope"] == "mcp:read"

    page.goto(f"{link}&resource={site}/other")
    assert f"{site}/mcp" in page.get_by_role("alert").inner_text()
    screenshot(page, "oauth-refused")
    page.get_by_role("link", name="Return to the app").click()
    page.wait_for_url(f"{callback}?error=invalid_target*")
