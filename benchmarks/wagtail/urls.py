from django.apps import apps
from django.urls import include, path

from tests.wagtail import urls

if apps.is_installed("handrail"):
    from handrail import entities
    from handrail.mcp import Server

    own = Server("harbour", tools=entities.TOOLS).urls
else:
    from wagtail.api.v3.urls import api

    own = [path("api/v3/", api.urls), path("mcp", include("wagtail_mcp.urls"))]

urlpatterns = [*own, *urls.urlpatterns]
