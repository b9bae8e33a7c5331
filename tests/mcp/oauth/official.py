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

    def __init__(self, username, *answers):
        self.username, self.answers = username, list(answers)
        self.pages, self.tokens, self.client = [], None, None

    def visit(self, url):
        """Return the address to which the site sends the browser, without going there."""
        with httpx2.Client(trust_env=False, timeout=60) as browser:
            login = browser.get(url, follow_redirects=True)
            form = {"username": self.username, "password": self.username}
            form["csrfmiddlewaretoken"] = browser.cookies["csrftoken"]
            page = browser.post(login.url, data=form, follow_redirects=True)
            assert page.status_code == 200, page.text
            self.pages.append(page.text)
            form = {"allow": self.answers.pop(0), "csrfmiddlewaretoken": browser.cookies["csrftoken"]}
            return browser.post(page.url, data=form).headers["Location"]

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
        httpx2.AsyncClient(auth=auth, timeout=60, trust_env=False) as http,
        Client(streamable_http_client(url, http_client=http), mode=mode) as client,
    ):
        yield client
