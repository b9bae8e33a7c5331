"""A waiting proposal shows no value that the viewer could not read on the row now."""

import pytest
from django import forms
from django.contrib import admin
from django.urls import reverse

from blog.models import Source
from handrail.models import Proposal
from tests.entities.admins import save, staff
from tests.wire import exposed, ok, ref
from tests.zoo.models import Specimen


def page(client, user):
    client.force_login(user)
    return client.get(reverse("admin:handrail_proposal_change", args=[Proposal.objects.get().pk])).text


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [*(("entity_save", {"values": {"char": char}}) for char in ("", "hush and more")), ("entity_delete", {})],
)
def test_a_viewer_does_not_read_a_value_that_was_cleared(root, client, tool, arguments):
    specimen, viewer = Specimen.objects.create(char="hush"), staff("view_specimen")
    with exposed(Specimen, write=True, delete=True, approval=True):
        ok(root, tool, entity=ref(specimen), **arguments)
        assert "hush" in page(client, viewer)
        Specimen.objects.update(char="")
        assert "hush" not in page(client, viewer)
        assert "hush" in page(client, staff("change_specimen"))


def test_a_viewer_does_not_read_a_cleared_value_of_an_inline_row(root, client, article):
    source = article.sources.create(title="hush", url="https://example.org/")
    viewer = staff("view_article", "view_source", "publish_article")
    with exposed(type(article), write=True, approval=True):
        save(root, article, sources={"change": {source.pk: {"title": "Next"}}})
        assert "hush" in page(client, viewer)
        Source.objects.update(title="")
        assert "hush" not in page(client, viewer)


def test_nobody_reads_a_value_that_the_form_has_begun_to_mask(root, client):
    class Masking(forms.ModelForm):
        def __init__(self, *args, **kwargs):
            super().__init__(*args, **kwargs)
            self.initial["char"] = "****"

    with exposed(Specimen, write=True, approval=True):
        save(root, Specimen.objects.create(char="hush"), char="next")
    site = admin.AdminSite("masking")
    site.register(Specimen, form=Masking, fields=["char"])
    with exposed(Specimen, write=True, approval=True, site=site):
        assert "hush" not in page(client, staff("change_specimen"))
