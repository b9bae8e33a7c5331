"""A ``ModelAdmin``'s actions."""

import inspect
from collections.abc import Callable, Sequence
from functools import partial
from http import HTTPStatus
from typing import Any
from urllib.parse import urljoin, urlsplit

from django.contrib import admin
from django.contrib.admin import ModelAdmin
from django.contrib.admin.helpers import ACTION_CHECKBOX_NAME
from django.contrib.admin.utils import model_format_dict
from django.db.models import QuerySet
from django.http import HttpResponseBase, QueryDict

from handrail.db.statements import counting_writes
from handrail.entities.fields.form_data import Submission, post
from handrail.entities.fields.rows import id_of
from handrail.entities.policies.admin_requests import AdminRequest, absolute
from handrail.entities.policies.base import Action
from handrail.tools import Context, ToolError


def actions_of(ctx: Context, model_admin: "ModelAdmin[Any]", request: AdminRequest) -> dict[str, Action]:
    actions = {}
    offered, accepted = (_ask_for_change_list(model_admin.get_actions, each) for each in request.both_ways)
    for name, action in offered.items():
        # Django 6.1 gives an object where earlier versions give a tuple.
        function, _, text = action if isinstance(action, tuple) else (action.func, name, action.plural_description)
        if name != "delete_selected" and name in accepted:
            description = str(text) % model_format_dict(model_admin.model)
            actions[name] = Action(description, partial(_run, ctx, model_admin, request, name, function))
    return actions


def _ask_for_change_list(method: Callable[..., Any], request: AdminRequest) -> Any:
    """Call an admin's method as the change list does. Django 6.1 names the page, if the method has that parameter."""
    locations = getattr(admin, "ActionLocation", None)
    if locations and "action_location" in inspect.signature(method).parameters:
        return method(request, action_location=locations.CHANGE_LIST)
    return method(request)


def _run(
    ctx: Context, model_admin: "ModelAdmin[Any]", page: AdminRequest, name: str, function: Any, rows: QuerySet[Any]
) -> Sequence[str]:
    data = QueryDict(mutable=True)
    data["action"], data["select_across"] = name, "0"
    data.setlist(ACTION_CHECKBOX_NAME, [id_of(model_admin.model, key) for key in rows.values_list("pk", flat=True)])
    request = page.posting(Submission(data, page.FILES))
    # A site may add inputs beside the list of actions. They are sent as the page has them at first.
    blank: Any = model_admin.action_form()
    for input_name in blank.fields.keys() - data.keys():
        post(data, input_name, blank.fields[input_name], blank[input_name].initial)
    form = type(blank)(data)
    form.fields["action"].choices = _ask_for_change_list(model_admin.get_action_choices, request)
    if not form.is_valid():
        raise ToolError(
            f"The action {name} needs input from the admin's page, so a person must run it in the admin: "
            f"{_link(ctx, request.path)} Nothing was changed."
        )
    with counting_writes() as written:
        response = function(model_admin, request, rows)
    if not isinstance(response, HttpResponseBase):
        return request.messages
    if location := response.get("Location"):
        place = urljoin(request.path, location)
        leads_back = place == request.path
        return request.messages if leads_back else [*request.messages, f"It leads on to {_link(ctx, place)}"]
    is_page = response.get("Content-Type", "").startswith("text/html") and not response.has_header(
        "Content-Disposition"
    )
    answer = f"The action {name} has run, and answered with a {'page' if is_page else 'file'} that no tool can show."
    again = f"Running it again repeats whatever it does, such as sending mail. Its page is {_link(ctx, request.path)}"
    if response.status_code >= HTTPStatus.BAD_REQUEST:
        raise ToolError(
            f"The action {name} has run, and answered with the error {response.status_code}. Its changes to the "
            f"database were rolled back. {again}"
        )
    if is_page and not any(count or verb == "INSERT" for (verb, _), count in written.items()):
        # To report success would have a confirmation page pass for the work that it asks about.
        raise ToolError(f"{answer} It wrote no row, so the page may be asking a person to confirm. {again}")
    return [*request.messages, f"{answer} What it wrote is kept. {again}"]


def _link(ctx: Context, place: str) -> str:
    return place if urlsplit(place).netloc else absolute(ctx, place) or place
