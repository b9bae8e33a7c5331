"""A site with the shipped Apps."""

from django.contrib import admin
from django.urls import path

from handrail import entities
from handrail.mcp import Server
from handrail.ui import picker, review

server = Server("with-apps", tools=[*entities.TOOLS, *picker.TOOLS, *review.TOOLS], resources=[picker.APP, review.APP])

urlpatterns = [path("admin/", admin.site.urls), *server.urls]
