"""The site's URLs, with a server that takes tokens and OAuth."""

from handrail import entities
from handrail.mcp import Server, Tokens
from handrail.mcp.oauth import OAuth
from tests.wagtail import urls

server = Server("harbour", tools=entities.TOOLS, auth=[Tokens, OAuth])
urlpatterns = [*server.urls, *urls.urlpatterns]
