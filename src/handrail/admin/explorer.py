"""The explorer: each tool as a client sees it, and a form that runs it as oneself."""

from collections.abc import Mapping
from typing import Any

from django.core.exceptions import PermissionDenied
from django.http import Http404, HttpRequest, HttpResponse
from django.urls import URLPattern
from django.utils.decorators import method_decorator
from django.utils.http import urlencode
from django.utils.translation import gettext as _
from django.views.decorators.debug import sensitive_post_parameters
from pydantic_core import to_json

from handrail.admin.arguments import ArgumentsForm
from handrail.admin.pages import INVOKER, Pages, caller, fieldsets
from handrail.mcp import result_of, servers
from handrail.tools import Context, Failure, Outcome, Tool, execute, registry


class ExplorerAdmin(Pages):
    def has_view_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return request.user.has_perm("handrail.use_explorer")

    def get_model_perms(self, request: HttpRequest) -> dict[str, bool]:
        return {"view": self.has_view_permission(request)}

    def get_urls(self) -> list[URLPattern]:
        return [self.route("", self.list_view, "changelist"), self.route("<str:name>/", self.tool_view, "tool")]

    def catalogues(self, request: HttpRequest) -> dict[str, Mapping[str, Tool]]:
        """The tools of each server and, under an empty name, all that are registered."""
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
        sections = []
        for server, tools in catalogues.items():
            ctx, query = Context(caller(request, tools=tools)), f"?{urlencode({'server': server})}"
            rows = [
                (tool.definition(INVOKER), tool.operation, self.url("tool", name) + query)
                for name, tool in tools.items()
                if (server or tool not in served) and tool.permits(ctx)
            ]
            sections += [(server, rows)] if rows else []
        return self.page(request, "explorer", title=_("Tool explorer"), sections=sections)

    @method_decorator(sensitive_post_parameters())
    def tool_view(self, request: HttpRequest, name: str) -> HttpResponse:
        catalogues = self.catalogues(request)
        server = request.GET.get("server", next(iter(catalogues), ""))
        calling = caller(request, tools=catalogues.get(server, {}))
        # Iterated, because the registry also "contains" a name that two functions claim.
        tool = next((one for key, one in calling.tools.items() if key == name), None)
        if tool is None or not tool.permits(Context(calling)):
            raise Http404(_("There is no such tool that you may run."))
        definition = tool.definition(INVOKER)
        form = ArgumentsForm(definition.input_schema, request.POST if request.method == "POST" else None)
        reply = None
        if form.is_valid():
            outcome = execute(tool, calling, form.arguments())
            reply = _reply(outcome)
            if isinstance(outcome, Failure):
                form.mark(outcome)
        documents = {
            _("Input schema"): definition.input_schema,
            _("Output schema"): definition.output_schema,
            _("Metadata"): tool.meta,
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


_FACTS = ("operation", "destructive", "idempotent", "open_world", "permission", "locked")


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
