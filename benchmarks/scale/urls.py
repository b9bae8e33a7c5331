from blog.models import Article, Author, Tag
from handrail import entities
from newsroom.urls import urlpatterns  # noqa: F401

for model in (Article, Author, Tag):
    entities.unexpose(model)
entities.expose(Article, write=True, delete=True)
entities.expose(Author, write=True, approval=True)
entities.expose(Tag, write=True)
