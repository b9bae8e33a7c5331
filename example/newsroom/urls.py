from django.conf import settings
from django.conf.urls.static import static
from django.contrib import admin
from django.urls import path
from django.views.generic import RedirectView

from blog.agent_tools import choose_hero, find_images, set_hero
from handrail import entities
from handrail.mcp import Server
from handrail.ui import picker, review

server = Server(
    "newsroom",
    tools=[*entities.TOOLS, *picker.TOOLS, *review.TOOLS, choose_hero, set_hero, find_images],
    resources=[picker.APP, review.APP],
)

urlpatterns = [
    path("", RedirectView.as_view(pattern_name="admin:index")),
    path("admin/", admin.site.urls),
    *server.urls,
    *static(settings.MEDIA_URL, document_root=settings.MEDIA_ROOT),
]
