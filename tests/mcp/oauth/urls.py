"""The newsroom with one OAuth server."""

from django.contrib import admin
from django.urls import path

from handrail import entities
from handrail.mcp import Server, Tokens
from handrail.mcp.oauth import OAuth

server = Server("oauth", title="The Newsroom", tools=entities.TOOLS, auth=[Tokens, OAuth])
urlpatterns = [path("admin/", admin.site.urls), *server.urls]
