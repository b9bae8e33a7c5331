"""A work's requests as they go on the wire, and the judgement of their replies."""

import json
from dataclasses import dataclass

from benchmarks.works import Exchange, WrongReply, require

REVISION = "2026-07-28"
META = {
    "io.modelcontextprotocol/protocolVersion": REVISION,
    "io.modelcontextprotocol/clientCapabilities": {},
    "io.modelcontextprotocol/clientInfo": {"name": "benchmark", "version": "1"},
}


@dataclass(frozen=True)
class Request:
    number: int
    headers: dict[str, str]
    body: bytes


class Requests:
    """An endless, numbered series."""

    def __init__(self, exchange: Exchange, token: str | None):
        self.exchange, self.token = exchange, token
        self.count = 0
        self._last_right = None

    def take(self):
        call = self.exchange.call(self.count)
        method = "tools/call" if call else "tools/list"
        params = {"name": call[0], "arguments": call[1]} if call else {}
        body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": {**params, "_meta": META}}).encode()
        headers = {
            "host": "127.0.0.1:8000",
            "accept": "application/json, text/event-stream",
            "content-type": "application/json",
            "content-length": str(len(body)),
            "mcp-protocol-version": REVISION,
            "mcp-method": method,
            **({"mcp-name": call[0]} if call else {}),
            **({"authorization": f"Bearer {self.token}"} if self.token else {}),
        }
        self.count += 1
        return Request(self.count - 1, headers, body)

    def check(self, request, reply):
        # Parsing the same long list again would cost the load generator more than the list cost the server.
        if (request.body, reply) == self._last_right:
            return
        try:
            message = json.loads(reply)
            require("result" in message, message)
            self.exchange.check(message["result"], request.number)
        except (ValueError, LookupError) as error:
            raise WrongReply(reply[:1000]) from error
        self._last_right = (request.body, reply)
