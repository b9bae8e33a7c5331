"""The buttons that a site or a package adds to a row's change page."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path
from typing import Any
from urllib.parse import urljoin, urlsplit

from django.contrib import admin
from django.contrib.admin import ModelAdmin
from django.db.models import Model
from django.template.loader import select_template
from django.utils.text import slugify

from handrail.db.statements import counting_writes
from handrail.entities.fields.form_data import new_submission
from handrail.entities.policies.admin_answers import Dialogue, has_written, is_added_view, is_redirect, page_of
from handrail.entities.policies.admin_saves import FormPost
from handrail.entities.policies.admin_views import Visit
from handrail.entities.policies.base import ActionResult
from handrail.entities.policies.html_forms import Element, HtmlForm
from handrail.entities.policies.overrides import overrides
from handrail.tools import Context

_DJANGOS_BUTTONS = ("", "_save", "_continue", "_addanother", "_saveasnew", "index")


@dataclass(frozen=True, slots=True)
class Button:
    """Without an ``address``, it submits the change form with ``data``. With one, it is a link or a form of its own."""

    label: str
    data: Mapping[str, str] | None
    address: str = ""


def buttons_of(ctx: Context, model_admin: "ModelAdmin[Any]", row: Model) -> dict[str, Button]:
    """Render a row's change page, and return its buttons by name. Only the template knows which there are."""
    visit = Visit(ctx, model_admin, "change", row)
    if not _may_have_buttons(visit, model_admin):
        return {}
    with visit.urls():
        response = visit.run()
        if response is None or response.status_code != HTTPStatus.OK:
            return {}
        page = page_of(response)
        return dict(_own_addresses(visit, page)) | dict(_submit_buttons(visit, page))


def _may_have_buttons(visit: Visit, model_admin: "ModelAdmin[Any]") -> bool:
    """Whether the site has a part in the page's template, or in answering its form."""
    if visit.runs_site_code or model_admin.change_form_template or overrides(model_admin, "response_change"):
        return True
    folders = (
        f"admin/{model_admin.opts.app_label}/{model_admin.opts.model_name}",
        f"admin/{model_admin.opts.app_label}",
        "admin",
    )
    templates: list[Any] = [
        select_template([f"{folder}/{name}.html" for folder in folders]) for name in ("change_form", "submit_line")
    ]
    return not all(Path(each.origin.name).is_relative_to(Path(admin.__file__).parent) for each in templates)


def _submit_buttons(visit: Visit, page: Element) -> Iterator[tuple[str, Button]]:
    # The page may be that of a child model's admin, so the form's id does not have this model's name.
    forms = [form for form in page.find("form") if form.get("id").endswith("_form") and _is_post(form)]
    buttons = [
        button
        for form in forms
        for button in HtmlForm(form, page).buttons
        if button.get("name") not in _DJANGOS_BUTTONS and not button.get("formaction")
    ]
    for button in buttons:
        name, value = button.get("name"), button.get("value")
        # One name may serve for several commands, and then the value says which.
        is_shared = any(other.get("name") == name and other.get("value") != value for other in buttons)
        is_command = (
            button.tag == "button" and value.isidentifier() and value.islower() and value not in ("yes", "true", "on")
        )
        action = slugify(value, allow_unicode=True) if is_shared or is_command else name.strip("_")
        yield action or name, Button(button.get("title") or button.text or value or name, {name: value})


def _own_addresses(visit: Visit, page: Element) -> Iterator[tuple[str, Button]]:
    """Yield the forms that post to a view of this row's, and the links to one at ``actions/NAME/``.

    The second is how django-object-actions draws a button by default. Any other link is taken to open a page.
    """
    for element in page.find("form", "a"):
        address = urljoin(visit.request.path, element.get("action") or element.get("href"))
        is_form = element.tag == "form" and _is_post(element)
        below = _below_row(visit, address)
        if match := re.fullmatch(r"(?:.+/)?([\w-]+)/?" if is_form else r"actions/(\w+)/", below):
            data = HtmlForm(element, page).inputs.values() if is_form else ()
            sent = {entry.name: (entry.values or [*entry.choices] or [""])[0] for entry in data} if is_form else None
            title = next(filter(None, (each.get("title") for each in (element, *element.find("button")))), "")
            label = title or element.text or "".join(each.get("value") for each in HtmlForm(element, page).buttons)
            yield match[1], Button(label or match[1], sent, address)


def _is_post(form: Element) -> bool:
    return form.get("method").lower() == "post"


def _below_row(visit: Visit, address: str) -> str:
    """Return the end of an address, if it is that of a view which the site has added for this row."""
    path, start = urlsplit(address).path, urljoin(visit.request.path, "..")
    return path.removeprefix(start) if path.startswith(start) and is_added_view(visit, address) else ""


def open_address(
    ctx: Context,
    model_admin: "ModelAdmin[Any]",
    row: Model,
    name: str,
    button: Button,
    inputs: Mapping[str, Any] | None,
) -> ActionResult:
    """Press a button that has an address of its own."""
    visit, submission = Visit(ctx, model_admin, "change", row), None
    if button.data is not None:
        submission = new_submission()
        submission.data.update(button.data)
    with visit.urls(), counting_writes() as written:
        dialogue = Dialogue(visit, name, inputs)
        response = dialogue.answer_forms(dialogue.send(button.address, submission))
        return dialogue.result(response, wrote=has_written(written) and not dialogue.messages.has_error)


def submit_form(post: FormPost, name: str, inputs: Mapping[str, Any] | None) -> ActionResult:
    """Send a change form whose data has a button's name."""
    visit = post.visit
    with visit.urls(), counting_writes() as written:

        def response_change(respond: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
            # The form's own save always writes, so it does not show that the button's work was done.
            written.clear()
            return respond(*args, **kwargs)

        visit.wrap("response_change", response_change)
        dialogue = Dialogue(visit, name, inputs)
        response = visit.run()
        assert response is not None
        messages, place = dialogue.messages, urljoin(dialogue.address, response.get("Location", ""))
        if _below_row(visit, place):
            # The work is still to be done, on a page such as that of a transition's form.
            response = dialogue.send(place)
        elif is_redirect(response) and not (post.is_admitted or messages.has_success or has_written(written)):
            raise visit.failure(response, "press this button")
        response = dialogue.answer_forms(response)
        return dialogue.result(response, wrote=has_written(written) and not messages.has_error)
