"""A client's side of a login, a step at a time, in this process. No redirect is ever followed."""

from base64 import urlsafe_b64encode
from hashlib import sha256
from urllib.parse import parse_qsl, urlencode, urlsplit

from django.test import Client

SITE = "https://testserver"
RESOURCE = f"{SITE}/mcp"
CALLBACK = "http://localhost:8123/callback"
VERIFIER = "v" * 43
CHALLENGE = urlsafe_b64encode(sha256(VERIFIER.encode()).digest()).decode().rstrip("=")
FORM = "application/x-www-form-urlencoded"


def register(**changes):
    body = {"client_name": "Desk", "redirect_uris": [CALLBACK], "token_endpoint_auth_method": "none", **changes}
    return Client(enforce_csrf_checks=True).post("/handrail/oauth/register", body, "application/json")


def parameters(url):
    return dict(parse_qsl(urlsplit(url).query))


def encoded(values):
    return urlencode({name: value for name, value in values.items() if value is not None}, doseq=True)


def call(token, tool="entity_types", *, path="/mcp", headers=None, **arguments):
    message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": tool, "arguments": arguments}}
    headers = {"MCP-Protocol-Version": "2025-11-25", "Authorization": f"Bearer {token}", **(headers or {})}
    return Client().post(path, message, "application/json", headers=headers)


def works(token, *tool, **arguments):
    response = call(token, *tool, **arguments)
    return response.status_code == 200 and "result" in response.json() and not response.json()["result"].get("isError")


class App:
    def __init__(self, user, client_id, redirect_uri=CALLBACK):
        self.client_id, self.redirect_uri = client_id, redirect_uri
        self.browser = Client()
        self.browser.force_login(user)

    @classmethod
    def registered(cls, user, **changes):
        reply = register(**changes).json()
        return cls(user, reply["client_id"], reply["redirect_uris"][0])

    def link(self, page="/handrail/oauth/authorize", **changes):
        query = {
            "response_type": "code",
            "client_id": self.client_id,
            "redirect_uri": self.redirect_uri,
            "state": "a b&c",
            "code_challenge": CHALLENGE,
            "code_challenge_method": "S256",
            "resource": RESOURCE,
            "scope": "mcp:read mcp:write",
        }
        return f"{page}?{encoded(query | changes)}"

    def ask(self, **changes):
        return self.browser.get(self.link(**changes))

    def answer(self, allow="write", **changes):
        return self.browser.post(self.link(**changes), {"allow": allow} if allow else {})

    def code(self, allow="write", **changes):
        return parameters(self.answer(allow, **changes)["Location"])["code"]

    def post(self, endpoint, headers=None, **form):
        body = encoded({"client_id": self.client_id} | form)
        return Client(enforce_csrf_checks=True).post(f"/handrail/oauth/{endpoint}", body, FORM, headers=headers)

    def exchange(self, code, **changes):
        form = {"code": code, "code_verifier": VERIFIER, "redirect_uri": self.redirect_uri}
        return self.post("token", **{"grant_type": "authorization_code"} | form | changes)

    def log_in(self, allow="write", **changes):
        response = self.exchange(self.code(allow, **changes))
        assert response.status_code == 200, response.content
        return response.json()

    def refresh(self, tokens, **changes):
        return self.post("token", grant_type="refresh_token", refresh_token=tokens["refresh_token"], **changes)
