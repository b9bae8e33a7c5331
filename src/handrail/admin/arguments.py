"""A form for a tool's inputs. It passes on what was typed, and the pipeline reads it as it would a client's."""

from typing import Any

from django import forms
from django.core.exceptions import ValidationError
from django.utils.html import escape
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _
from pydantic_core import to_json

from handrail.admin.pages import typed_json
from handrail.tools import Failure
from handrail.tools.schema.json_schema import Schema

PREFIX = "input-"


class ArgumentsForm(forms.Form):
    json = forms.CharField(
        label=_("As JSON"),
        required=False,
        widget=forms.Textarea({"rows": 1}),
        help_text=_('Arguments exactly as a client would send them, such as an empty text or a null: {"alt": ""}'),
    )

    def __init__(self, schema: Schema, data: Any = None) -> None:
        super().__init__(data)
        self.inputs: dict[str, Schema] = schema.get("properties", {})
        required = schema.get("required", ())
        fields = {PREFIX + name: _field(name, one, name in required) for name, one in self.inputs.items()}
        self.fields = fields | self.fields

    def clean_json(self) -> dict[str, Any]:
        arguments = typed_json(self.cleaned_data["json"])
        if not isinstance(arguments, dict):
            raise ValidationError(gettext("Write an object that maps each input's name to its value."))
        if twice := [name for name in arguments if self.cleaned_data.get(PREFIX + name)]:
            raise ValidationError(gettext("%s is filled in above as well. Give it once.") % twice[0])
        return arguments

    def arguments(self) -> dict[str, Any]:
        arguments = {}
        for name, schema in self.inputs.items():
            if typed := self.cleaned_data[PREFIX + name]:
                choices = _choices(schema)
                # A browser sends each line end as CR LF, whatever was typed.
                arguments[name] = choices[typed] if choices else typed.replace("\r\n", "\n")
        return {**arguments, **self.cleaned_data["json"]}

    def mark(self, failure: Failure) -> None:
        """Show each of the call's problems beside its input."""
        for problem in failure.errors:
            if problem.path and problem.path[0] in self.inputs:
                self.add_error(f"{PREFIX}{problem.path[0]}", str(problem) if problem.path[1:] else problem.message)


def _choices(schema: Schema) -> dict[str, Any]:
    values = [True, False] if schema.get("type") == "boolean" else schema.get("enum", ())
    return {to_json(value).decode(): value for value in values}


def _field(name: str, schema: Schema, required: bool) -> forms.Field:
    kind = schema.get("type") or " | ".join(one.get("type", "object") for one in schema.get("anyOf", ())) or "any"
    facts = [gettext("%s, as JSON") % kind if kind in ("array", "object") else kind]
    may_be_text = not {"string", "any"}.isdisjoint(kind.split(" | "))
    facts += [gettext("required")] * required
    if "default" in schema:
        facts.append(gettext("default %s") % to_json(schema["default"]).decode())
    # The admin's template takes help as HTML. Nothing is required here, since the pipeline says what is missing.
    help_text = escape(f"{schema.get('description', '')} ({', '.join(facts)})")
    common: dict[str, Any] = {"label": name, "required": False, "help_text": help_text}
    if choices := _choices(schema):
        labels = [(key, value if isinstance(value, str) else key) for key, value in choices.items()]
        return forms.ChoiceField(choices=[("", ""), *labels], **common)
    widget = forms.PasswordInput() if schema.get("format") == "password" else forms.Textarea({"rows": 1})
    return forms.CharField(strip=not may_be_text, widget=widget, **common)
