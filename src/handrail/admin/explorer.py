"""The explorer shows each tool as a client sees it, with a form that runs it as the signed-in user."""

from collections.abc import Mapping
from typing import Any

from django import forms
from django.core.exceptions import PermissionDenied, ValidationError
from django.http import Http404, HttpRequest, HttpResponse
from django.urls import URLPattern
from django.utils.decorators import method_decorator
from django.utils.html import escape
from django.utils.http import urlencode
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _
from django.views.decorators.debug import sensitive_post_parameters
from pydantic_core import to_json

from handrail.admin.pages import AdminWithViews, fieldsets, typed_json, unix_line_ends
from handrail.mcp import result_of, servers
from handrail.tools import Context, Failure, Outcome, Tool, execute, registry
from handrail.tools.schema.json_schema import Schema
from handrail.views.base import INVOKER, caller

PREFIX = "input-"
_FACTS = ("operation", "destructive", "idempotent", "open_world", "permission", "locked")


class ArgumentsForm(forms.Form):
    """This form passes on what was typed, and the pipeline reads it as it would a client's."""

    json = forms.CharField(
        label=_("As JSON"),
        required=False,
        widget=forms.Textarea({"rows": 1}),
        help_text=_(
            'Arguments exactly as a client would send them, such as an empty text or the word null: {"alt": ""}'
        ),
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
                if choices := _choices(schema):
                    arguments[name] = choices[typed]
                else:
                    arguments[name] = None if typed.strip() == "null" and _takes_null(schema) else unix_line_ends(typed)
        return {**arguments, **self.cleaned_data["json"]}

    def mark(self, failure: Failure) -> None:
        """Show each of the call's problems beside its input."""
        for problem in failure.errors:
            if problem.path and problem.path[0] in self.inputs:
                self.add_error(f"{PREFIX}{problem.path[0]}", str(problem) if problem.path[1:] else problem.message)


def _choices(schema: Schema) -> dict[str, Any]:
    values = [True, False] if schema.get("type") == "boolean" else schema.get("enum", ())
    return {to_json(value).decode(): value for value in values}


def _kinds(schema: Schema) -> list[str]:
    options = [schema] if "type" in schema else schema.get("anyOf", ())
    return [one.get("type", "object") for one in options] or ["any"]


def _takes_null(schema: Schema) -> bool:
    return not {"null", "any"}.isdisjoint(_kinds(schema))


def _field(name: str, schema: Schema, required: bool) -> forms.Field:
    kind = " | ".join(_kinds(schema))
    facts = [gettext("%s, as JSON") % kind if kind in ("array", "object") else kind]
    may_be_text = not {"string", "any"}.isdisjoint(_kinds(schema))
    if required:
        facts.append(gettext("required"))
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


class ExplorerAdmin(AdminWithViews):
    """This lists tools and runs them."""

    def has_view_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return request.user.has_perm("handrail.use_explorer")

    def get_model_perms(self, request: HttpRequest) -> dict[str, bool]:
        return {"view": self.has_view_permission(request)}

    def get_urls(self) -> list[URLPattern]:
        return [self.route("", self.list_view, "changelist"), self.route("<str:name>/", self.tool_view, "tool")]

    def catalogues(self, request: HttpRequest) -> dict[str, Mapping[str, Tool]]:
        """Return the tools of each server and, under an empty name, all that are registered."""
        if not self.has_view_permission(request):
            raise PermissionDenied
        found: dict[str, Mapping[str, Tool]] = {name: server.catalogue() for name, server in servers().items()}
        # Whoever may put any tool on a server gains nothing by this. Others would get round a server's locks.
        if request.user.has_perm("handrail.add_toolconfiguration"):
            found[""] = registry
        return found

    def list_view(self, request: HttpRequest) -> HttpResponse:
        catalogues = self.catalogues(request)
        served = {tool for server, tools in catalogues.items() if server for tool in tools.values()}
        sections, search = [], request.GET.get("q", "")
        for server, tools in catalogues.items():
            ctx, query = Context(caller(request, tools=tools)), f"?{urlencode({'server': server})}"
            rows = [
                (tool.definition(INVOKER), tool.operation, self.url("tool", name) + query)
                for name, tool in tools.items()
                if (server or tool not in served) and _matches(tool, search) and tool.permits(ctx)
            ]
            sections += [(server, rows)] if rows else []
        return self.page(request, "explorer", title=gettext("Tool explorer"), sections=sections, search=search)

    @method_decorator(sensitive_post_parameters())
    def tool_view(self, request: HttpRequest, name: str) -> HttpResponse:
        catalogues = self.catalogues(request)
        server = request.GET.get("server", next(iter(catalogues), ""))
        calling = caller(request, tools=catalogues.get(server, {}))
        # Iterated, because the registry also "contains" a name that two functions claim.
        tool = next((one for key, one in calling.tools.items() if key == name), None)
        if tool is None or not tool.permits(Context(calling)):
            raise Http404(gettext("There is no such tool that you may run."))
        definition = tool.definition(INVOKER)
        form = ArgumentsForm(definition.input_schema, request.POST if request.method == "POST" else None)
        reply = None
        if form.is_valid():
            outcome = execute(tool, calling, form.arguments())
            reply = _reply(outcome)
            if isinstance(outcome, Failure):
                form.mark(outcome)
        documents = {
            gettext("Input schema"): definition.input_schema,
            gettext("Output schema"): definition.output_schema,
            gettext("Metadata"): tool.meta,
        }
        return self.page(
            request,
            "tool",
            title=definition.name,
            tool={field: getattr(tool, field) for field in _FACTS},
            definition=definition,
            server=server,
            documents=[(label, _pretty(value)) for label, value in documents.items() if value],
            adminform=fieldsets(form),
            reply=reply,
        )


def _matches(tool: Tool, search: str) -> bool:
    text = f"{tool.name} {tool.title} {tool.description}".casefold()
    return all(word in text for word in search.casefold().split())


def _reply(outcome: Outcome) -> dict[str, Any]:
    sent = result_of(outcome)
    return {
        "category": outcome.category if isinstance(outcome, Failure) else None,
        # The last block is the outputs again, or a failure's details.
        "blocks": sent["content"][:-1],
        "outputs": _pretty(sent["structuredContent"]) if outcome.ok else None,
        "meta": _pretty(sent["_meta"]) if "_meta" in sent else None,
        "whole": _pretty(sent),
    }


def _pretty(value: Any) -> str:
    return to_json(value, indent=2).decode()
