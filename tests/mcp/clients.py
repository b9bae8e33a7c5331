"""The official client, and a plain one for looking at the wire."""

import json
import sys
from contextlib import asynccontextmanager

import httpx2
from django.test import Client as Browser
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

from tests.servers import environment

URLCONF = "tests.mcp.offers"
LATEST = "2026-07-28"
OLDER = ["2025-11-25", "2025-06-18", "2025-03-26"]
ABLE = {"sampling": {}, "elicitation": {"form": {}, "url": {}}}


@asynccontextmanager
async def over_http(url, token, **options):
    async with (
        httpx2.AsyncClient(headers={"Authorization": f"Bearer {token}"}, timeout=60, trust_env=False) as http,
        Client(streamable_http_client(url, http_client=http), **options) as client,
    ):
        yield client


def stdio_command(user, *options):
    return [
        sys.executable,
        "-m",
        "django",
        "handrail",
        "stdio",
        "--user",
        str(user),
        "--server",
        "under-test",
        *options,
    ]


def over_stdio(user, *, overrides=None, **options):
    command, *args = stdio_command(user)
    env = environment(urlconf=URLCONF, overrides=overrides)
    return Client(StdioServerParameters(command=command, args=args, env=env), **options)


def messages(response):
    """The JSON-RPC messages of a response, as they arrive."""
    if response["Content-Type"] == "application/json":
        yield response.json()
        return
    for part in response.streaming_content if response.streaming else [response.content]:
        yield from (json.loads(line[5:]) for line in part.splitlines() if line.startswith(b"data:"))


class Wire:
    """Sends MCP through Django's test client."""

    def __init__(self, token=None, *, revision=LATEST, capabilities=None, path="/mcp", **environ):
        self.browser = Browser(enforce_csrf_checks=True, **environ)
        self.path, self.revision, self.capabilities = path, revision, capabilities or {}
        self.headers = {"Accept": "application/json, text/event-stream"}
        if token:
            self.headers["Authorization"] = f"Bearer {token}"
        if revision != LATEST:
            info = {"name": "wire", "version": "1"}
            reply = self.send("initialize", protocolVersion=revision, capabilities=self.capabilities, clientInfo=info)
            self.introduction = reply.json()["result"]
            self.headers["Mcp-Session-Id"] = reply["Mcp-Session-Id"]
        if revision != "2025-03-26":
            self.headers["MCP-Protocol-Version"] = revision

    def post(self, body, headers=None):
        data = body if isinstance(body, bytes) else json.dumps(body)
        return self.browser.post(self.path, data, "application/json", headers=self.headers | (headers or {}))

    def send(self, method, headers=None, **params):
        routing = {}
        if self.revision == LATEST:
            routing = {"Mcp-Method": method, "Mcp-Name": str(params.get("name", params.get("uri", "")))}
            params["_meta"] = {
                "io.modelcontextprotocol/protocolVersion": LATEST,
                "io.modelcontextprotocol/clientCapabilities": self.capabilities,
                "io.modelcontextprotocol/clientInfo": {"name": "wire", "version": "1"},
                **params.get("_meta", {}),
            }
        return self.post({"jsonrpc": "2.0", "id": 7, "method": method, "params": params}, routing | (headers or {}))

    def result(self, method, **params):
        *_, last = messages(self.send(method, **params))
        assert "result" in last, last
        return last["result"]

    def error(self, method, **params):
        *_, last = messages(self.send(method, **params))
        return last["error"]

    def call(self, tool, /, **arguments):
        return self.result("tools/call", name=tool, arguments=arguments)

    def tools(self):
        return {tool["name"]: tool for tool in self.result("tools/list")["tools"]}


def details(failure):
    assert failure["isError"]
    return json.loads(failure["content"][-1]["text"])
