from django.apps import apps
from django.contrib import admin
from django.contrib.auth.models import User
from django.urls import include, path

from handrail import entities
from handrail.mcp import Server

entities.expose(User)
for model in apps.get_models():
    if admin.site.is_registered(model) and model.__module__.startswith(("oscar.", "helpdesk.")):
        entities.expose(model, write=True, delete=True)

urlpatterns = [
    *Server("shop", tools=entities.TOOLS).urls,
    path("admin/", admin.site.urls),
    path("helpdesk/", include("helpdesk.urls")),
    path("", include(apps.get_app_config("oscar").urls[0])),
]
