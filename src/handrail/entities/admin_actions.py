"""A ``ModelAdmin``'s actions."""

import inspect
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any
from urllib.parse import urlsplit

from django.contrib import admin
from django.contrib.admin import ModelAdmin
from django.contrib.admin.helpers import ACTION_CHECKBOX_NAME
from django.contrib.admin.utils import model_format_dict
from django.db.models import QuerySet
from django.http import HttpResponseBase, QueryDict

from handrail.entities.admin_requests import AdminRequest
from handrail.entities.binding import post
from handrail.entities.links import absolute
from handrail.entities.policies import Action, Submission
from handrail.entities.references import id_of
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
        raise _for_a_person(ctx, request, f"The action {name} needs input from the admin's page")
    response = function(model_admin, request, rows)
    if isinstance(response, HttpResponseBase):
        target = urlsplit(response.get("Location", "/a page"))
        if target.netloc or target.path not in (request.path, ".", "./", ""):
            raise _for_a_person(ctx, request, f"The action {name} answers with a page or a file")
    return request.messages


def _for_a_person(ctx: Context, request: AdminRequest, reason: str) -> ToolError:
    link = absolute(ctx, request.path) or request.path
    return ToolError(f"{reason}, so a person must run it in the admin: {link} Nothing was changed.")
