"""The actions of a ``ModelAdmin``'s change list."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import islice
from typing import Any

from django.contrib import admin
from django.contrib.admin import ModelAdmin
from django.contrib.admin.helpers import ACTION_CHECKBOX_NAME, ActionForm
from django.contrib.admin.utils import model_format_dict
from django.db.models import QuerySet
from django.http import QueryDict

from handrail.db.querysets import keyed
from handrail.db.statements import counting_writes
from handrail.entities.fields.form_data import new_submission
from handrail.entities.fields.rows import id_of, reference_to
from handrail.entities.policies.admin_answers import Dialogue, has_written
from handrail.entities.policies.admin_requests import AdminRequest
from handrail.entities.policies.admin_views import Refused, Visit
from handrail.entities.policies.base import Action, ActionResult
from handrail.entities.policies.html_forms import HtmlForm, parse
from handrail.entities.policies.overrides import overrides
from handrail.tools import Context, InputError

TRIED_FILTERS = 30


def actions_of(ctx: Context, model_admin: "ModelAdmin[Any]", request: AdminRequest) -> dict[str, Action]:
    actions = {}
    offered, accepted = (_ask_for_change_list(model_admin.get_actions, each) for each in request.both_ways)
    extras = _extra_inputs(model_admin)
    inputs = [entry.describe() for entry in extras.questions]
    for name, action in offered.items():
        # Django 6.1 gives an object where earlier versions give a tuple.
        text = action[2] if isinstance(action, tuple) else action.plural_description
        if name != "delete_selected" and name in accepted:
            description = str(text) % model_format_dict(model_admin.model)
            actions[name] = Action(description, partial(_run, ctx, model_admin, name, extras), inputs)
    return actions


def _ask_for_change_list(method: Callable[..., Any], request: AdminRequest) -> Any:
    """Call an admin's method as the change list does. Django 6.1 names the page, if the method has that parameter."""
    locations = getattr(admin, "ActionLocation", None)
    if locations and "action_location" in inspect.signature(method).parameters:
        return method(request, action_location=locations.CHANGE_LIST)
    return method(request)


def _extra_inputs(model_admin: "ModelAdmin[Any]") -> HtmlForm:
    """Return the inputs that the site has added beside the list of actions."""
    fields: Any = () if model_admin.action_form is ActionForm else model_admin.action_form()
    page = parse("".join(f"{each.label_tag()}{each}" for each in fields if each.name not in ActionForm.base_fields))
    return HtmlForm(page, page)


def _run(
    ctx: Context,
    model_admin: "ModelAdmin[Any]",
    name: str,
    extras: HtmlForm,
    rows: QuerySet[Any],
    inputs: Mapping[str, Any] | None,
) -> ActionResult:
    keys, submission = list(rows.values_list("pk", flat=True)), new_submission()
    visit = Visit(ctx, model_admin, "changelist", submission=submission)
    has_begun = False

    def begin(response_action: Any, request: AdminRequest, queryset: QuerySet[Any], **options: Any) -> Any:
        nonlocal has_begun
        with visit.apart():
            form: Any = visit.admin.action_form(request.POST)
            if errors := [
                f"{field}: {' '.join(said)}" for field, said in form.errors.items() if field in extras.inputs
            ]:
                raise dialogue.asking(extras, errors)
            queryset = _list_with(visit, queryset, keys)
        has_begun = True
        return response_action(request, queryset, **options)

    visit.wrap("response_action", begin)
    with visit.urls(), counting_writes() as written:
        dialogue = Dialogue(visit, name, inputs)
        filled = dialogue.fill(extras)
        submission.data.update(filled.data)  # type: ignore[arg-type]
        submission.files.update(filled.files)
        submission.data.update({"action": name, "select_across": "0", "index": "0"})
        submission.data.setlist(ACTION_CHECKBOX_NAME, _boxes(model_admin, rows, keys))
        first = visit.run()
        assert first is not None
        response = dialogue.answer_forms(first)
        # A refusal redirects as a success does.
        if response is first and not has_begun and (dialogue.messages.has_error or not has_written(written)):
            raise visit.failure(response, "run this action")
        return dialogue.result(response, wrote=has_written(written))


def _boxes(model_admin: "ModelAdmin[Any]", rows: QuerySet[Any], keys: list[Any]) -> list[str]:
    """Return what the rows' checkboxes post. An admin may put more than the key there, or give a row none."""
    if not overrides(model_admin, "action_checkbox"):
        return [id_of(model_admin.model, key) for key in keys]
    values: list[str] = []
    for row in rows.all():
        cell = parse(str(model_admin.action_checkbox(row)))
        if (box := HtmlForm(cell, cell).inputs.get(ACTION_CHECKBOX_NAME)) is None:
            raise Refused(f"The admin's list does not let you select {reference_to(row)}, so the action did not run.")
        values += box.choices or box.values
    return values


def _list_with(visit: Visit, listed: QuerySet[Any], keys: list[Any]) -> QuerySet[Any]:
    """Return a change list that has all of these rows. The action would silently skip any that it lacks."""
    for rows in islice(_lists(visit, listed), TRIED_FILTERS):
        if {*rows.filter(keyed(rows.model, keys)).values_list("pk", flat=True)} >= {*keys}:
            return rows
    raise InputError(
        "The admin's list does not offer all of these rows together, so the action did not run.", path="entities"
    )


def _lists(visit: Visit, listed: QuerySet[Any]) -> Iterator[QuerySet[Any]]:
    """Yield the list as it opens, and then under each choice of its filters, since a filter may be on by default."""
    yield listed
    request, opened = visit.request, visit.admin.get_changelist_instance(visit.request)
    # Only a filter that narrows the opened list can be hiding a row.
    for spec in opened.filter_specs:
        everything = opened.root_queryset.all()
        if (narrowed := spec.queryset(request, everything)) is None or narrowed.query.where == everything.query.where:
            continue
        for choice in spec.choices(opened):
            request.GET = QueryDict(str(choice.get("query_string", "")).removeprefix("?"))
            yield visit.admin.get_changelist_instance(request).get_queryset(request)
