"""The endpoints that issue and revoke tokens."""

from collections.abc import Callable
from typing import Any
from urllib.parse import urlencode

from django.core.exceptions import ObjectDoesNotExist
from django.db import DataError
from django.http import HttpRequest, HttpResponse
from django.views.decorators.debug import sensitive_post_parameters, sensitive_variables
from oauthlib.oauth2 import OAuth2Error

from handrail.mcp.oauth.clients import GRANT_TYPES
from handrail.mcp.oauth.replies import for_clients, refusal
from handrail.mcp.oauth.validator import OWN_ENDPOINT, protocol

_FORM = "application/x-www-form-urlencoded"
# oauthlib makes any parameter an attribute of its request, `user` and `client` too, so it gets only the standard ones.
_PARAMETERS = (
    *("client_id", "client_secret", "grant_type", "code", "code_verifier", "redirect_uri"),
    *("refresh_token", "resource", "scope", "token", "token_type_hint"),
)


@for_clients("POST")
@sensitive_post_parameters()
def issue(request: HttpRequest) -> HttpResponse:
    if request.content_type == _FORM and request.POST.get("grant_type") not in GRANT_TYPES:
        return refusal("unsupported_grant_type", f"Send the grant_type {' or '.join(GRANT_TYPES)}.")
    return _answer(request, protocol().create_token_response)


@for_clients("POST")
@sensitive_post_parameters()
def revoke(request: HttpRequest) -> HttpResponse:
    return _answer(request, protocol().create_revocation_response)


@sensitive_variables()
def _answer(request: HttpRequest, respond: Callable[..., Any]) -> HttpResponse:
    if request.content_type != _FORM:
        return refusal("invalid_request", f"Send the parameters as {_FORM}.")
    sent = [(name, value) for name in _PARAMETERS for value in request.POST.getlist(name) if value]
    credentials = request.META.get("HTTP_AUTHORIZATION", "")
    headers = {"Content-Type": _FORM, "HTTP_AUTHORIZATION": credentials, OWN_ENDPOINT: "yes"}
    try:
        headers, body, status = respond("", "POST", urlencode(sent), headers)
    except OAuth2Error as error:
        headers, body, status = error.headers, error.json, error.status_code
    except ObjectDoesNotExist:
        # The toolkit reads a code several times, and a parallel request can spend it in between.
        return refusal("invalid_grant", "That code has been used.")
    except (ValueError, DataError):
        return refusal("invalid_request", "A parameter or the Authorization header is malformed. Check its encoding.")
    return HttpResponse(body or "", status=status, headers={**headers, "Content-Type": "application/json"})
