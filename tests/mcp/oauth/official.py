"""The official Python client, with a person beside it who logs in and presses the buttons."""

import asyncio
from contextlib import asynccontextmanager

import httpx2
from mcp import Client
from mcp.client.auth import OAuthClientProvider
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.auth import AuthorizationCodeResult, OAuthClientMetadata

from tests.mcp.oauth.logins import CALLBACK, parameters


class Person:
    """Gives the next of ``answers`` at each consent page, and keeps what the client stores."""

    def __init__(self, username, *answers, verify=True):
        self.username, self.answers, self.verify = username, list(answers), verify
        self.pages, self.tokens, self.client = [], None, None

    def visit(self, url):
        """Return the address to which the site sends the browser, without going there."""
        with httpx2.Client(trust_env=False, timeout=60, verify=self.verify) as browser:
            page = self.log_in(browser, url)
            self.pages.append(page.text)
            return self.submit(browser, page, allow=self.answers.pop(0)).headers["Location"]

    def log_in(self, browser, url):
        """Return the page at ``url``, by way of the login that it asks for."""
        login = browser.get(url, follow_redirects=True)
        done = self.submit(browser, login, username=self.username, password=self.username)
        assert done.next_request, done.text
        page = browser.send(done.next_request)
        assert page.status_code == 200, page.text
        return page

    def submit(self, browser, page, **form):
        form["csrfmiddlewaretoken"] = browser.cookies["csrftoken"]
        return browser.post(page.url, data=form, headers={"Origin": f"{page.url.scheme}://{page.url.netloc.decode()}"})

    async def open(self, url):
        self.returned_to = await asyncio.to_thread(self.visit, url)

    async def callback(self):
        return AuthorizationCodeResult(**parameters(self.returned_to))

    async def get_tokens(self):
        return self.tokens

    async def set_tokens(self, tokens):
        self.tokens = tokens

    async def get_client_info(self):
        return self.client

    async def set_client_info(self, client):
        self.client = client


@asynccontextmanager
async def connect(url, person, *, document=None, redirect_uri=CALLBACK, mode="auto", **metadata):
    described = OAuthClientMetadata(client_name="Desk", redirect_uris=[redirect_uri], **metadata)
    auth = OAuthClientProvider(url, described, person, person.open, person.callback, document)
    async with (
        httpx2.AsyncClient(auth=auth, timeout=60, trust_env=False, verify=person.verify) as http,
        Client(streamable_http_client(url, http_client=http), mode=mode) as client,
    ):
        yield client
