"""A site whose server takes both tokens and OAuth, with the admin's static files."""

from handrail import entities
from handrail.mcp import Server, Tokens
from handrail.mcp.oauth import OAuth
from tests.admin import offers

server = Server("connected", title="The Newsroom", tools=entities.TOOLS, auth=[Tokens, OAuth])
urlpatterns = [*server.urls, *offers.urlpatterns]
