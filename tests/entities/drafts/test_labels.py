"""A label or an address shows nothing that an exposure hides."""

from django.contrib import admin

from tests.vault.models import Region, Station
from tests.wire import exposed, ok


def test_a_related_rows_unexposed_column_is_in_no_label_or_address(root, administer):
    administer(Station, fields=["code"], view_on_site=lambda self, row: f"/{row.region.name}/")
    station = Station.objects.create(code="A", region=Region.objects.create(name="hush"))
    site = admin.AdminSite("regions")
    site.register(Region)
    with exposed(Region, site=site, fields=["id"]):
        assert "hush" not in str(ok(root, "entity_list", type="vault.station"))
        assert "hush" not in str(ok(root, "entity_load", type="vault.station", id=station.pk))
    with exposed(Region, site=site, fields=["name"]):
        assert ok(root, "entity_load", type="vault.station", id=station.pk)["label"] == "A in hush"
