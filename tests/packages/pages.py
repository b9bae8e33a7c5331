"""A person at the admin's rendered pages, who can send only what those pages have inputs and buttons for."""

import json
import re
from html import unescape

from django.contrib.admin.helpers import AdminReadonlyField
from django.test import Client
from django.urls import reverse
from django.utils.html import strip_tags

from tests.entities.admin_pages import FormPage


class Refused(Exception):
    """The pages or the tools did not let the user do this."""


def as_text(value):
    """Return a tool's value as a page has it: a text, or a list of texts for several choices or several inputs."""
    match value:
        case {"amount": amount, "currency": currency}:
            return [amount, currency]
        case {"ref": reference}:
            return as_text(reference)
        case dict():
            return json.dumps(value)
        case list():
            return sorted(as_text(item) for item in value) or ""
        case None | False:
            return ""
        case True:
            return "on"
    return re.sub(r"^\w+\.\w+:(?=\d+$)", "", str(value))


class Form(FormPage):
    """A change form that is filled in with values as the tools take them."""

    def __init__(self, html):
        self.buttons, self.lists = [], set()
        super().__init__(html)

    def handle_starttag(self, tag, attributes):
        super().handle_starttag(tag, attributes)
        attributes = dict(attributes)
        if attributes.get("type") == "submit":
            self.buttons.append((attributes.get("name"), attributes.get("value")))
        elif "multiple" in attributes:
            self.lists.add(attributes.get("name"))
        elif "data-django-jsonform" in attributes:
            # django-jsonform's script copies the value into its input.
            self.data[attributes["name"]] = [json.loads(attributes["data-django-jsonform"])["data"]]

    def parts(self, name):
        """Return the names of the inputs of one field."""
        return [name] if name in self.data else [part for part in (f"{name}_0", f"{name}_1") if part in self.data]

    def read(self, name):
        values = [value for part in self.parts(name) for value in self.data[part]]
        if name in self.lists:
            return sorted(values) or ""
        return (values if len(values) > 1 else values[0]) if any(values) else ""

    def fill(self, values, prefix=""):
        for field, value in values.items():
            name, text = prefix + field, as_text(value)
            if f"{name}-TOTAL_FORMS" in self.data:
                self._fill_inline(name, value)
            elif not (parts := self.parts(name)):
                raise Refused(f"The page has no input for {name}.")
            elif len(parts) > 1:
                self.data |= {part: [piece] for part, piece in zip(parts, text or ["", ""], strict=True)}
            elif value is False or name in self.lists:
                self.data[name] = text or []
            else:
                self.data[name] = [", ".join(text) if isinstance(text, list) else text]

    def _fill_inline(self, name, value):
        for key, row in value.get("change", {}).items():
            self.fill(row, f"{self.row_of(name, key)}-")
        for key in value.get("remove", []):
            row = f"{self.row_of(name, key)}-"
            self.fill({"DELETE": True}, row)
            # django-nested-admin's script ticks the boxes of the inner rows too.
            self.data |= {box: ["on"] for box in self.data if re.fullmatch(rf"{row}(\w+-\d+-)+DELETE", box)}
        for row in value.get("add", []):
            self.fill(row, f"{self.add_row(name)}-")

    def row_of(self, prefix, key):
        rows = [f"{prefix}-{index}" for index in range(int(self.data[f"{prefix}-TOTAL_FORMS"][0]))]
        return next((row for row in rows if self.data.get(f"{row}-id") == [str(key)]), "absent")

    def add_row(self, prefix):
        # django-nested-admin calls the blank row "empty" where it has inlines of its own.
        row, blank = super().add_row(prefix), f"{prefix}-empty-"
        self.data |= {name.replace(blank, f"{row}-"): v for name, v in self.data.items() if name.startswith(blank)}
        return row


class Pages:
    """Each method does one job, and raises ``Refused`` if the admin does not let the user do it."""

    def __init__(self, case, user):
        self.case, self.client = case, Client()
        self.client.force_login(user, "django.contrib.auth.backends.ModelBackend")

    def url(self, view, *arguments):
        options = self.case.model._meta
        return reverse(f"{self.case.site.name}:{options.app_label}_{options.model_name}_{view}", args=arguments)

    def get(self, url, query=None):
        response = self.client.get(url, query)
        if response.status_code != 200:
            raise Refused(f"GET {url} gave {response.status_code}.")
        return response

    def post(self, url, data):
        response = self.client.post(url, data)
        if "Yes, I’m sure" in response.text and not getattr(response, "context_data", {}).get("protected"):
            # The person confirms. The page's form has no id, by which ``Form`` would know it.
            form = Form(re.sub(r"<form (?![^>]*\bid=)", '<form id="confirmation_form" ', response.text))
            response = self.client.post(url, form.data | {name: value for name, value in form.buttons if name})
        if response.status_code != 302:
            errors = (getattr(response, "context_data", None) or {}).get("errors")
            raise Refused(f"POST {url} gave {response.status_code}: {errors}")

    def list(self, query=None):
        """Return the ids of the rows that the change list links to, in its order."""
        response = self.get(self.url("changelist"), query or self.case.list_query)
        if "original" in response.context_data:
            return [response.context_data["original"].pk]
        table = response.text.partition('id="result_list"')[2]
        return [int(key) for key in dict.fromkeys(re.findall(self.url("changelist") + r"(\d+)/change/", table))]

    def search(self, text):
        return self.list({"q": text})

    def change_page(self, row=None, query=None):
        return self.get(self.url("change", row or self.case.row), query)

    def load(self):
        """Return each field's access and value. An inline has its rows' ids, and then fields as ``lines.3.price``."""
        response = self.change_page()
        context = response.context_data
        return dict(_shown(Form(response.text), context["adminform"], context["inline_admin_formsets"]))

    def add(self, values):
        self._submit(self.url("add"), values)

    def change(self, values, row=None, query="", button=("_save", "Save")):
        self._submit(self.url("change", row or self.case.row) + query, values, button)

    def _submit(self, url, values, button=("_save", "Save")):
        form = Form(self.get(url).text)
        form.fill(values)
        if not any(name == button[0] and value in (button[1], None) for name, value in form.buttons):
            raise Refused(f"The page has no button {button}.")
        self.post(url, form.data | dict([button]))

    def act(self, action):
        """Tick the row's box in the change list, and run an action."""
        url = self.url("changelist")
        boxes = re.findall(r'name="_selected_action" value="([^"]*)"', self.get(url).text)
        box = boxes[self.list().index(self.case.row)]
        self.post(url, {"action": action, "index": "0", "select_across": "0", "_selected_action": box})

    def delete(self):
        url = self.url("delete", self.case.row)
        if 'name="post"' not in self.get(url).text:
            raise Refused("The page asks for no confirmation.")
        self.post(url, {"post": "yes"})


def _shown(page, admin_form, inlines, path=""):
    """Yield a form's fields. The template's context names them, since each theme has its own markup."""
    for entry in (entry for fieldset in admin_form for line in fieldset for entry in line):
        if isinstance(entry, AdminReadonlyField):
            yield path + entry.field["name"], ("read-only", _printed(entry.contents()))
        else:
            name = entry.field.html_name
            value = page.read(name)
            # django-taggit's input holds a list, with commas between its items.
            if value and type(entry.field.field).__name__ == "TagField":
                value = sorted(value.split(", "))
            yield path + entry.field.name, ("writable" if page.parts(name) else "read-only", value)
    for inline in inlines:
        name = path + inline.formset.prefix.rpartition("-")[2]
        rows = [row for row in inline if row.original]
        yield name, ("inline", [str(row.original.pk) for row in rows])
        for row in rows:
            fields = _shown(page, row, getattr(row.form, "inlines", []), f"{name}.{row.original.pk}.")
            yield from (field for field in fields if field[0] != f"{name}.{row.original.pk}.{inline.formset.fk.name}")


def _printed(html):
    """Return a read-only value in the form of ``as_text``."""
    if found := re.search(r'alt="(True|False|None)"', html):
        return as_text(found[1] == "True")
    if found := re.search(r'href="[^"]*/(\d+)/change/', html):
        return found[1]
    text = unescape(strip_tags(html))
    return "" if text == "-" else text
