"""The site on which each release's stored data is recorded, and opened again."""

from contextlib import contextmanager

from django import forms
from django.contrib import admin
from django.test import override_settings

from blog.models import Article, Image, Tag
from tests.wire import exposed
from tests.zoo.models import Enclosure, Note, Specimen


class EnclosureForm(forms.ModelForm):
    """It masks a column, and has a field of its own."""

    remark = forms.CharField(required=False)

    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)
        if self.instance.gate_code:
            self.initial["gate_code"] = "****"


zoo = admin.AdminSite("released")
zoo.register(Enclosure, form=EnclosureForm, fields=["name", "gate_code", "remark"])
zoo.register(Note)


@contextmanager
def released_site(*, approval=False):
    with (
        override_settings(SECRET_KEY="the key of the recorded site", HANDRAIL={}),
        exposed(Article, write=True, delete=True, approval=approval),
        exposed(Image, write=True, approval=approval),
        exposed(Tag, write=True, delete=True),
        exposed(Specimen, write=True),
        exposed(Enclosure, write=True, site=zoo),
        exposed(Note, write=True, site=zoo),
    ):
        yield
