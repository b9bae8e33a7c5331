from django.conf import settings
from django.conf.urls.static import static
from django.contrib import admin
from django.urls import path
from django.views.generic import RedirectView

from blog.agent_tools import find_images, set_hero
from handrail import entities
from handrail.mcp import Server

server = Server("newsroom", tools=[*entities.TOOLS, set_hero, find_images])

urlpatterns = [
    path("", RedirectView.as_view(pattern_name="admin:index")),
    path("admin/", admin.site.urls),
    *server.urls,
    *static(settings.MEDIA_URL, document_root=settings.MEDIA_ROOT),
]
