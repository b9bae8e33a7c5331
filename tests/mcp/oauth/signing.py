"""A client's private key, and the assertions that it signs."""

import time
import uuid

import jwt
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.mcp.oauth.logins import SITE

ASSERTION_TYPE = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer"


class Key:
    def __init__(self, private=None, algorithm="ES256"):
        self.private, self.algorithm = private or ec.generate_private_key(ec.SECP256R1()), algorithm
        public, pem = self.private.public_key(), serialization.Encoding.PEM
        self.jwks = {"keys": [jwt.get_algorithm_by_name(algorithm).to_jwk(public, as_dict=True)]}
        self.pem = public.public_bytes(pem, serialization.PublicFormat.SubjectPublicKeyInfo).decode()
        unlocked = serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        self.private_pem = self.private.private_bytes(pem, *unlocked).decode()

    def sign(self, client_id, *, life=300, **changes):
        """Return the parameters with which a request authenticates. They leave out ``client_id``."""
        claims = {"iss": client_id, "sub": client_id, "aud": SITE, "exp": int(time.time()) + life}
        claims = {name: value for name, value in (claims | {"jti": uuid.uuid4().hex} | changes).items() if value}
        assertion = jwt.encode(claims, self.private, self.algorithm)
        return {"client_id": None, "client_assertion_type": ASSERTION_TYPE, "client_assertion": assertion}

    def provider(self, client_id):
        """Return the official client's ``assertion_provider``."""

        async def provide(audience):
            return self.sign(client_id, aud=audience)["client_assertion"]

        return provide
