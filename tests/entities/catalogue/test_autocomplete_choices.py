"""``field_choices`` lists what the view behind a field's widget offers this user."""

import pytest
from django import forms
from django.contrib import admin
from django.http import HttpResponse, HttpResponseRedirect, JsonResponse
from django.urls import path

from tests.entities.admins import staff
from tests.wire import ok, refused
from tests.zoo.models import Enclosure, Keeper


def keepers(request):
    rows = Keeper.objects.filter(code__startswith=request.GET["term"]).exclude(code="away").order_by("-code")
    page = int(request.GET["page"])
    results = [{"id": row.pk} for row in rows[page - 1 : page]]
    return JsonResponse({"results": [{"children": results}, {"id": "new"}], "pagination": {"more": page < len(rows)}})


async def nobody(request):
    return JsonResponse({"results": []})


urlpatterns = [
    path("keepers/", keepers),
    path("nobody/", nobody),
    path("login/", lambda request: HttpResponseRedirect("/")),
    path("html/", lambda request: HttpResponse("<li>Ann</li>")),
]


@pytest.fixture
def rows(db):
    return {code: Keeper.objects.create(code=code) for code in ("ann", "away", "bob")}


def offered(user, rows, search=""):
    choices = ok(user, "field_choices", type="zoo.enclosure", field="warden", search=search)["choices"]
    codes = {f"zoo.keeper:{row.pk}": code for code, row in rows.items()}
    return [codes[choice["ref"]] for choice in choices]


class KeeperAdmin(admin.ModelAdmin):
    search_fields = ordering = ["code"]

    def get_search_results(self, request, queryset, search_term):
        if request.GET.get("field_name") == "warden":
            queryset = queryset.exclude(code="away")
        return super().get_search_results(request, queryset, search_term.replace("robert", "bob"))


@pytest.mark.parametrize(("search", "codes"), [("", ["ann", "bob"]), ("robert", ["bob"]), ("away", [])])
def test_the_admins_autocomplete_goes_by_the_related_admins_search(administer, root, rows, search, codes):
    administer(Enclosure, site=administer(Keeper, KeeperAdmin), fields=["warden"], autocomplete_fields=["warden"])
    assert offered(root, rows, search) == codes
    assert offered(staff("add_enclosure", "change_enclosure"), rows, search) == []


def test_a_field_that_is_not_exposed_has_no_say(administer, root, rows):
    site = administer(Keeper, KeeperAdmin, only=[])
    administer(Enclosure, site=site, fields=["warden"], autocomplete_fields=["warden"])
    assert offered(root, rows) == ["ann", "bob"]
    assert offered(root, rows, "robert") == []


@pytest.fixture
def widget_at(administer, settings):
    def widget_at(address):
        settings.ROOT_URLCONF = __name__
        form = forms.modelform_factory(
            Enclosure, fields=["warden"], widgets={"warden": forms.Select({"data-ajax--url": address})}
        )
        administer(Enclosure, form=form, fields=["warden"])

    return widget_at


@pytest.mark.parametrize(
    ("address", "search", "codes"),
    [("/keepers/", "", ["bob", "ann"]), ("/keepers/", "a", ["ann"]), ("/nobody/", "", []), ("/login/", "", [])],
)
def test_a_widgets_own_view_decides(widget_at, root, rows, address, search, codes):
    widget_at(address)
    assert offered(root, rows, search) == codes


@pytest.mark.parametrize("address", ["/html/", "/missing/", "//testserver/keepers/"])
def test_a_view_that_cannot_be_read_here_is_refused(widget_at, root, rows, address):
    widget_at(address)
    assert "no tool can read" in refused("input", root, "field_choices", type="zoo.enclosure", field="warden").message
