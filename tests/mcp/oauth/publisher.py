"""An HTTPS server on loopback that stands in for the hosts of clients' metadata documents."""

import ipaddress
import json
import ssl
import threading
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from django.apps import AppConfig

HOST = "127.0.0.1"


def is_publisher(address):
    """Takes the place of the toolkit's test for a public address. The rest of its fetch runs as it is."""
    return address == HOST


class LoopbackOnly(AppConfig):
    name = "tests.mcp.oauth"

    def ready(self):
        from oauth2_provider import cimd

        cimd._ip_is_public = is_publisher


def claude(origin):
    return {
        "client_name": "Claude",
        "redirect_uris": [f"{origin}/api/mcp/auth_callback"],
        "grant_types": ["authorization_code", "refresh_token", "urn:ietf:params:oauth:grant-type:jwt-bearer"],
        "response_types": ["code"],
        "token_endpoint_auth_method": "none",
    }


def chatgpt(origin):
    return {
        "client_name": "ChatGPT",
        "client_uri": f"{origin}/",
        "logo_uri": f"{origin}/logo.png",
        "redirect_uris": [f"{origin}/connector_platform_oauth_redirect"],
        "grant_types": ["authorization_code", "refresh_token"],
        "response_types": ["code"],
        "token_endpoint_auth_method": "private_key_jwt",
        "token_endpoint_auth_methods_supported": ["none", "private_key_jwt"],
        "token_endpoint_auth_signing_alg": "RS256",
        "jwks_uri": f"{origin}/oauth/jwks.json",
    }


def claude_code(origin):
    return {
        "client_name": "Claude Code",
        "client_uri": origin,
        "redirect_uris": ["http://localhost/callback", "http://127.0.0.1/callback"],
        "grant_types": ["authorization_code", "refresh_token"],
        "response_types": ["code"],
        "token_endpoint_auth_method": "none",
    }


class Publisher(ThreadingHTTPServer):
    def __init__(self):
        super().__init__((HOST, 0), Handler)
        self.origin = f"https://{HOST}:{self.server_port}"
        self.documents, self.requests = {}, []

    def publish(self, shape, **changes):
        """Serve a document, and return its URL, which is the client's id."""
        path = f"/oauth/client-{len(self.documents)}.json"
        self.documents[path] = {"client_id": self.origin + path, **shape(self.origin), **changes}
        return self.origin + path


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        body = json.dumps(self.server.documents.get(self.path)).encode()
        self.send_response(200 if self.path in self.server.documents else 404)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


@contextmanager
def publishing(certificate):
    """Run a publisher. Its self-signed certificate and key are written to the given file."""
    key = ec.generate_private_key(ec.SECP256R1())
    name, now = x509.Name.from_rfc4514_string("CN=publisher"), datetime.now(UTC)
    signed = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(days=1), now + timedelta(days=1))
        .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address(HOST))]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    certificate.write_bytes(signed.public_bytes(pem) + secret)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate)
    with Publisher() as publisher:
        publisher.socket = context.wrap_socket(publisher.socket, server_side=True)
        threading.Thread(target=publisher.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield publisher
        finally:
            publisher.shutdown()
