"""django-parler: translations are rows of another table, and the form edits one language."""

from django.contrib import admin
from django.db import models
from parler.admin import TranslatableAdmin
from parler.models import TranslatableModel, TranslatedFields

from handrail import entities
from tests.packages.case import Case


class Guide(TranslatableModel):
    pages = models.IntegerField(default=1)
    translations = TranslatedFields(title=models.CharField(max_length=40))

    def __str__(self):
        return self.safe_translation_getter("title", default="", any_language=True)


@admin.register(Guide)
class GuideAdmin(TranslatableAdmin):
    search_fields = ["translations__title"]


entities.expose(Guide, write=True, delete=True)


def rows(user):
    guide = Guide.objects.create(title="First")
    guide.create_translation("de", title="Erster")
    Guide.objects.create(title="Second")


CASES = {
    "parler": Case(
        Guide,
        rows,
        add={"title": "New"},
        change={"title": "Changed", "pages": 2},
        stands_for={"translations": ["title"]},
    )
}
