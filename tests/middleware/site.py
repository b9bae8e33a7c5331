"""A site whose tags belong to tenants: a tag's name starts with its tenant's, and no tenant means all of them."""

import threading

from django.contrib import admin
from django.core.exceptions import PermissionDenied
from django.http import HttpResponse, JsonResponse, StreamingHttpResponse
from django.shortcuts import redirect
from django.urls import path
from django.utils.decorators import async_only_middleware
from django.utils.deprecation import MiddlewareMixin

import handrail
from handrail import Context, entities
from handrail.agents import Toolbox
from handrail.mcp import Server, Tokens
from handrail.mcp.oauth import OAuth
from handrail.tools import registry

state = threading.local()
visits = []


def tenant():
    return getattr(state, "tenant", None)


def _setting_tenant(get_response, find):
    def serve(request):
        state.tenant = request.tenant = find(request)
        visits.append((request.method, request.user.get_username()))
        try:
            return get_response(request)
        finally:
            vars(state).clear()

    return serve


def by_session(get_response):
    return _setting_tenant(get_response, lambda request: request.session.get("tenant"))


def by_header(get_response):
    return _setting_tenant(get_response, lambda request: request.headers.get("X-Tenant"))


def by_anything(get_response):
    def find(request):
        sent = {"tenant": request.headers.get("Tenant") or request.headers.get("X-Api-Key")}
        return (sent | request.COOKIES | request.GET.dict())["tenant"]

    return _setting_tenant(get_response, find)


def by_host(get_response):
    return _setting_tenant(get_response, lambda request: request.get_host().partition(".")[0])


def by_path(get_response):
    def find(request):
        _, first, rest = request.path_info.split("/", 2)
        request.path_info = f"/{rest}"
        return first

    return _setting_tenant(get_response, find)


@async_only_middleware
def only_async(get_response):
    async def serve(request):
        request.greeted = (await request.auser()).get_username()
        return await get_response(request)

    return serve


def _guard(get_response, answer):
    return lambda request: answer(request) or get_response(request)


def second_factor(get_response):
    def answer(request):
        is_guarded = request.path.startswith("/admin/") and request.user.is_authenticated
        return is_guarded and not request.session.get("passed") and redirect("/verify/?next=/admin/")

    return _guard(get_response, answer)


def locked_admin(get_response):
    def answer(request):
        if request.META["PATH_INFO"].startswith("/admin/"):
            raise PermissionDenied

    return _guard(get_response, answer)


def locked_tags(get_response):
    return _guard(
        get_response, lambda request: request.path.startswith("/admin/blog/tag/") and HttpResponse(status=403)
    )


def frozen_admin(get_response):
    return _guard(
        get_response, lambda r: r.path.startswith("/admin/") and r.method == "POST" and HttpResponse(status=503)
    )


def closed_site(get_response):
    return _guard(get_response, lambda request: request.user.is_authenticated and HttpResponse(status=402))


class LockedNamespace(MiddlewareMixin):
    def process_view(self, request, view, args, kwargs):
        return HttpResponse(status=403) if request.resolver_match.app_name == "admin" else None


@handrail.tool(permission=handrail.ANY_USER, operation="read")
def look_around(ctx: Context) -> dict[str, str | bool | None]:
    """Say what the middleware has set up, and change the session."""
    request = ctx.site_request
    seen = request.session.pop("seen", None)
    request.session["seen"] = True
    return {
        "tenant": tenant(),
        "web": ctx.request is not None,
        "seen": seen,
        "greeted": getattr(request, "greeted", None),
    }


@handrail.tool(permission=handrail.ANY_USER, operation="read")
def count_tags_inside(ctx: Context) -> list[int | str | None]:
    """Use a ready-made tool, and say which tenant is set after it."""
    return [len(ctx.call("entity_list", {"type": "blog.tag"}).outputs["items"]), tenant()]


def tags_in(outcome):
    return [item["label"] for item in outcome.outputs["items"]]


def view_with_tools(request):
    options = {"request": request} if "request" in request.GET else {}
    outcome = registry["entity_list"].run(request.user, {"type": "blog.tag"}, invoker=WIRE, **options)
    return JsonResponse({"tags": tags_in(outcome) if outcome.ok else outcome.message, "after": tenant()})


def view_with_stream(request):
    toolbox = Toolbox(request.user, server, request=request)
    return StreamingHttpResponse(",".join(tags_in(toolbox.call("entity_list", {"type": "blog.tag"}))) for _ in "1")


WIRE = handrail.Invoker("agent", {handrail.ENTITIES_AS_HANDLES})
server = Server("tenants", tools=[*entities.TOOLS, look_around, count_tags_inside], auth=[Tokens(), OAuth()])
urlpatterns = [
    path("admin/", admin.site.urls),
    path("view/", view_with_tools),
    path("stream/", view_with_stream),
    *server.urls,
]
