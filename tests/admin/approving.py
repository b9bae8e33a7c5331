"""The same site, where a person must approve each change to an article. For a server process only."""

from blog.models import Article
from handrail import entities
from tests.admin.offers import urlpatterns  # noqa: F401

entities.unexpose(Article)
entities.expose(Article, write=True, delete=True, approval=True)
