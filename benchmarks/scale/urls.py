from blog.models import Article
from handrail import entities
from newsroom.urls import urlpatterns  # noqa: F401

entities.unexpose(Article)
entities.expose(Article, write=True, delete=True)
