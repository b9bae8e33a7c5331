"""A plain HTTP client, which can send what the official one would not, and the size of a run."""

import json
import os
import time
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPMessage

from tests.mcp.clients import LATEST, details
from tests.servers import serve

OLDER = "2025-11-25"


def size(quick, full):
    return full if os.environ.get("HANDRAIL_LOAD") == "full" else quick


def serve_site(*, overrides=None, limits=None, **options):
    # The calls are still counted, so that the writes of the count are part of the load.
    handrail = {"MAX_CALLS_PER_MINUTE": 50_000} | (limits or {})
    return serve(urlconf="tests.load.site", overrides={"HANDRAIL": handrail, **(overrides or {})}, **options)


def eventually(function, seconds=60, pause=0.05):
    """Return the function's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := function()):
        assert time.monotonic() < deadline, "It never happened."
        time.sleep(pause)
    return value


def step(tool, **arguments):
    return {"tool": tool, "arguments": arguments}


@dataclass
class Reply:
    status: int
    headers: HTTPMessage
    body: bytes

    @property
    def messages(self):
        if self.headers.get_content_type() == "text/event-stream":
            return [json.loads(line[5:]) for line in self.body.splitlines() if line.startswith(b"data:")]
        parsed = json.loads(self.body or "[]")
        return parsed if isinstance(parsed, list) else [parsed]

    @property
    def result(self):
        assert self.status == 200, self.body
        return self.messages[-1]["result"]

    @property
    def category(self):
        """The category of a tool's failure, or ``None``."""
        return details(self.result)["category"] if self.result.get("isError") else None

    @property
    def outputs(self):
        assert self.category is None, self.result["content"][0]["text"]
        return self.result["structuredContent"]


class Remote:
    def __init__(self, site, token, revision=LATEST):
        self.address, self.revision = site.url.removeprefix("http://"), revision
        self.capabilities = {"elicitation": {"form": {}, "url": {}}}
        self.headers = {
            "Authorization": f"Bearer {token}",
            "Content-Type": "application/json",
            "Accept": "application/json, text/event-stream",
            "MCP-Protocol-Version": revision,
        }

    def shake_hands(self):
        info = {"name": "load", "version": "1"}
        reply = self.send("initialize", protocolVersion=self.revision, capabilities=self.capabilities, clientInfo=info)
        self.headers["Mcp-Session-Id"] = reply.headers["Mcp-Session-Id"]
        return self

    def request(self, method, /, **params):
        """Return a right message and its headers."""
        headers = dict(self.headers)
        if self.revision == LATEST:
            headers |= {"Mcp-Method": method, "Mcp-Name": params.get("name", params.get("uri", ""))}
            params["_meta"] = {
                "io.modelcontextprotocol/protocolVersion": LATEST,
                "io.modelcontextprotocol/clientCapabilities": self.capabilities,
                "io.modelcontextprotocol/clientInfo": {"name": "load", "version": "1"},
                **params.get("_meta", {}),
            }
        return {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}, headers

    @contextmanager
    def opened(self, body, headers, verb="POST", path="/mcp"):
        """Send a request, give the response unread, and hang up."""
        with closing(HTTPConnection(self.address, timeout=120)) as http:
            # A server may refuse a body before all of it has come.
            with suppress(BrokenPipeError, ConnectionResetError):
                http.request(verb, path, body if isinstance(body, bytes) else json.dumps(body).encode(), headers)
            with http.getresponse() as response:
                yield response

    def exchange(self, *request):
        with self.opened(*request) as response:
            return Reply(response.status, response.headers, response.read())

    def send(self, method, /, **params):
        return self.exchange(*self.request(method, **params))

    def call(self, tool, /, **arguments):
        return self.send("tools/call", name=tool, arguments=arguments)

    def ok(self, tool, /, **arguments):
        return self.call(tool, **arguments).outputs
