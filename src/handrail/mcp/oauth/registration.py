"""Dynamic client registration (RFC 7591). Anyone may register; a client can do nothing until a person approves it."""

from django.db.models import Exists, OuterRef
from django.http import HttpRequest, HttpResponse, JsonResponse
from oauth2_provider import models
from oauth2_provider.settings import oauth2_settings
from pydantic import ValidationError

from handrail.mcp.oauth.clients import AUTH_METHODS, Description, problems
from handrail.mcp.oauth.replies import for_clients, refusal

MAX_BYTES = 16 * 1024
MAX_UNUSED = 1000

Application = models.get_application_model()


@for_clients("POST")
def register(request: HttpRequest) -> HttpResponse:
    if not oauth2_settings.DCR_ENABLED:
        return refusal("access_denied", "This site does not let clients register. Ask it for a client id.", 403)
    if len(body := request.read(MAX_BYTES + 1)) > MAX_BYTES:
        return refusal("invalid_client_metadata", f"A registration may have up to {MAX_BYTES} bytes.", 413)
    try:
        description = Description.model_validate_json(body)
    except ValidationError as error:
        about_uris = error.errors()[0]["loc"][:1] == ("redirect_uris",)
        return refusal("invalid_redirect_uri" if about_uris else "invalid_client_metadata", problems(error))
    if not (method := description.auth_method(AUTH_METHODS, "client_secret_basic")):
        return refusal("invalid_client_metadata", f"token_endpoint_auth_method: use one of {', '.join(AUTH_METHODS)}")

    client = Application(
        name=description.client_name,
        redirect_uris=" ".join(description.redirect_uris),
        authorization_grant_type=Application.GRANT_AUTHORIZATION_CODE,
        registration_source=Application.RegistrationSource.DCR,
    )
    reply = description.model_dump(include={"client_name", "redirect_uris", "grant_types"})
    reply |= {"client_id": client.client_id, "response_types": ["code"], "token_endpoint_auth_method": method}
    if method == "none":
        client.client_type, client.client_secret, client.hash_client_secret = Application.CLIENT_PUBLIC, "", False
    else:
        client.client_type = Application.CLIENT_CONFIDENTIAL
        reply |= {"client_secret": client.client_secret, "client_secret_expires_at": 0}
    client.save()
    _drop_unused()
    return JsonResponse(reply | {"client_id_issued_at": int(client.created.timestamp())}, status=201)


def _drop_unused() -> None:
    """Strangers must not be able to fill the table, so only the newest clients without a code or a token stay."""
    unused = Application.objects.filter(registration_source=Application.RegistrationSource.DCR)
    for model in (models.get_grant_model(), models.get_access_token_model(), models.get_refresh_token_model()):
        unused = unused.filter(~Exists(model.objects.filter(application=OuterRef("pk"))))
    if oldest := list(unused.order_by("-created").values_list("pk", flat=True)[MAX_UNUSED : MAX_UNUSED + 100]):
        unused.filter(pk__in=oldest).delete()
