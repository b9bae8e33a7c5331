"""Django's own confirmation of a write is no notice, in any language. What the site says is one."""

import pytest
from django.contrib import admin, messages
from django.http import QueryDict
from django.utils import translation

from tests.entities.admins import save
from tests.wire import exposed, ok, ref
from tests.zoo.models import Enclosure


class Talkative(admin.ModelAdmin):
    fields = ["name"]
    list_display = ["name", "notes"]
    list_editable = ["notes"]

    def save_model(self, request, obj, form, change):
        super().save_model(request, obj, form, change)
        self.message_user(request, "The keeper was told.", messages.SUCCESS)

    def delete_model(self, request, obj):
        super().delete_model(request, obj)
        self.message_user(request, "The keeper was told.", messages.SUCCESS)

    def response_change(self, request, obj):
        return super().response_change(request, obj)

    def response_add(self, request, obj, post_url_continue=None):
        request.POST = QueryDict("_continue=1")  # As the admin of users does.
        return super().response_add(request, obj, post_url_continue)


@pytest.mark.parametrize("language", ["en", "de", "pl"])
def test_each_kind_of_write_tells_only_the_sites_message(root, administer, settings, language):
    settings.LANGUAGE_CODE = language
    site = administer(Enclosure, Talkative)
    with exposed(Enclosure, write=True, delete=True, site=site), translation.override(language):
        new = ok(root, "entity_new", type="zoo.enclosure", values={"name": "Pond"})["entity"]
        receipts = [ok(root, "entity_save", entity=new)]
        row = Enclosure.objects.get(name="Pond")
        receipts += [save(root, row, name="Lake"), save(root, row, notes="Deep")]
        receipts.append(ok(root, "entity_delete", entity=ref(row)))
    assert [receipt["notices"] for receipt in receipts] == [["The keeper was told."]] * 4
