"""django-modeltranslation: a column for each language, which replace the field in the form."""

from django.contrib import admin
from modeltranslation.admin import TranslationAdmin
from modeltranslation.translator import TranslationOptions, register

from handrail import entities
from tests.packages.case import Case
from tests.packages.demo.models import Named


class Notice(Named):
    pass


@register(Notice)
class NoticeTranslationOptions(TranslationOptions):
    fields = ["name"]


admin.site.register(Notice, TranslationAdmin, search_fields=["name"])
entities.expose(Notice, write=True, delete=True)

NAMES = {"name_en": "New", "name_de": "Neu"}
CASES = {"modeltranslation": Case(Notice, add=NAMES, change=NAMES)}
