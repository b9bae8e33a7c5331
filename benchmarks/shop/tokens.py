"""Bearer tokens for the contenders that leave their storage to the site. A user's permissions are the scopes."""

import hashlib
import secrets

from asgiref.sync import sync_to_async

from benchmarks.shop.models import Token


def digest(token):
    return hashlib.sha256(token.encode()).hexdigest()


def issue_token(user):
    token = secrets.token_urlsafe()
    Token.objects.create(digest=digest(token), user=user)
    return token


@sync_to_async
def claims(token):
    """Return an access token's fields, or None, in a single hop off the event loop."""
    try:
        user = Token.objects.select_related("user").get(digest=digest(token), user__is_active=True).user
    except Token.DoesNotExist:
        return None
    return {"token": token, "client_id": user.username, "scopes": list(user.get_all_permissions())}
