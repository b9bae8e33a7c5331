"""A small MCP client, which leaves each reply as it was sent so that its bytes can be counted."""

import httpx2


class Connection:
    def __init__(self, url, token):
        self.url = url
        headers = {"Authorization": f"Bearer {token}", "MCP-Protocol-Version": "2025-11-25"}
        self.http = httpx2.Client(headers=headers, timeout=300, trust_env=False)

    def send(self, method, **params):
        """Return a request's result, and the bytes of the HTTP body that carried it."""
        message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        response = self.http.post(self.url, json=message, headers={"Accept": "application/json"})
        if "result" not in (answer := response.json()):
            raise SystemExit(answer["error"]["message"])
        return answer["result"], len(response.content)

    def download(self, url):
        return self.http.get(url).raise_for_status().content
