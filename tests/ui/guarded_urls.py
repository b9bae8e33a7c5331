"""For a server process only, since it changes what is exposed: articles need approval, and there is a gallery."""

from blog.models import Article
from handrail import entities
from tests.ui.gallery import models, rules
from tests.ui.offers import urlpatterns  # noqa: F401

entities.unexpose(Article)
entities.expose(Article, write=True, approval=True)
entities.expose(models.Photo, site=rules.site)
entities.expose(models.Album, write=True, site=rules.site)
