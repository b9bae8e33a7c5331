"""Deleting a row through a ``ModelAdmin``'s delete view."""

from http import HTTPStatus
from typing import Any

from django.contrib.admin import ModelAdmin
from django.contrib.admin.utils import get_deleted_objects
from django.db.models import Model
from django.http import QueryDict
from django.utils.datastructures import MultiValueDict

from handrail.db.statements import counting_writes
from handrail.entities.fields.form_data import Submission
from handrail.entities.policies.admin_answers import has_written, link
from handrail.entities.policies.admin_requests import tell
from handrail.entities.policies.admin_views import Refused, Visit
from handrail.tools import Context

_DOING = "delete this row"


def lacking_permissions(ctx: Context, model_admin: "ModelAdmin[Any]", row: Model) -> list[str]:
    """Open the confirmation page, and return the kinds of row that it says the user may not delete.

    Fail if the page is refused, or if the site protects the row for a reason that no foreign key gives.
    """
    visit = Visit(ctx, model_admin, "delete", row)
    response = visit.run()
    page = getattr(response, "context_data", None) or {}
    if response is None or response.status_code != HTTPStatus.OK or "perms_lacking" not in page:
        raise visit.failure(response, _DOING)
    if page["protected"]:
        with visit.urls():
            by_keys = get_deleted_objects([page["object"]], visit.request, visit.admin.admin_site)[3]
        if any(entry not in by_keys for entry in page["protected"]):
            # The entries are free text, which may name rows that are hidden from the tools.
            where = f" Its page says why: {link(ctx, visit.address)}" if visit.address else ""
            raise Refused(f"The admin protects this row from deletion.{where}")
    return sorted(map(str, page["perms_lacking"] or ()))


def confirm_deletion(ctx: Context, model_admin: "ModelAdmin[Any]", row: Model) -> None:
    """Post the confirmation page. After a failure the caller rolls back."""
    visit = Visit(ctx, model_admin, "delete", row, Submission(QueryDict("post=yes"), MultiValueDict()))
    with counting_writes() as written:
        response = visit.run()
    assert response is not None
    messages = visit.request.messages
    # A refusal redirects as a success does, and some sites only mark a row as deleted.
    is_gone = not type(row)._base_manager.using(row._state.db).filter(pk=row.pk).exists()
    is_marked = response.has_header("Location") and has_written(written) and not messages.has_error
    if response.status_code >= HTTPStatus.BAD_REQUEST or not (is_gone or is_marked):
        raise visit.failure(response, _DOING)
    tell(ctx, messages)
