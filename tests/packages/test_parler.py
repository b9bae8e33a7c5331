"""A row's translations are the field ``translations``, by language."""

import pytest
from django.contrib.auth.models import Permission, User
from django.core.exceptions import PermissionDenied

from tests.packages.demo.parler import CASES, Guide, GuideAdmin
from tests.wire import exposed


@pytest.fixture
def site(start):
    return start(CASES["parler"])


def titles():
    return dict(Guide.objects.get(pk=1).translations.values_list("language_code", "title"))


def test_a_search_finds_a_title_in_any_language(site):
    assert site.pages.search("erster") == [1]
    assert site.tools.search("erster") == [1]


def test_a_row_that_matches_in_two_languages_is_found_once(site):
    assert site.pages.search("rst") == [1]
    assert site.tools.search("rst") == [1]


def test_translations_read_by_language(site):
    assert 'value="Erster"' in site.pages.change_page(query={"language": "de"}).text
    assert site.tools.values().get("translations") == {"en": {"title": "First"}, "de": {"title": "Erster"}}


@pytest.mark.parametrize("language", ["en", "de", "fr"])
def test_a_translation_is_saved_as_on_its_tab(site, language):
    site.change({"translations": {language: {"title": "New"}}}, typed={"title": "New"}, query=f"?language={language}")


@pytest.mark.parametrize("languages", [["de"], ["fr"], ["de", "fr"]], ids=["changed", "added", "both"])
def test_a_translation_is_undone(site, languages):
    before = titles()
    receipt = site.tools.change({"translations": {language: {"title": "New"} for language in languages}})
    assert titles() == before | dict.fromkeys(languages, "New")
    site.tools.undo(receipt)
    assert titles() == before


@pytest.mark.parametrize("translations", [{"xx": {"title": "New"}}, {"de": {"title": "x" * 41}}])
def test_an_unknown_language_or_an_invalid_title_is_refused(site, translations):
    site.tools.refusal("entity_save", entity=site.tools.ref(), values={"translations": translations})
    assert titles() == {"en": "First", "de": "Erster"}


def test_a_row_is_added_in_several_languages_and_undone(site):
    receipt = site.tools.add({"pages": 3, "translations": {"de": {"title": "Neu"}, "fr": {"title": "Neuf"}}})
    assert dict(Guide.objects.get(pages=3).translations.values_list("language_code", "title")) == {
        "de": "Neu",
        "fr": "Neuf",
    }
    site.tools.undo(receipt)
    assert not Guide.objects.filter(pages=3)


def test_the_title_of_the_first_tab_is_undone_too(site):
    site.tools.undo(site.tools.change({"title": "New", "pages": 2}))
    assert titles() == {"en": "First", "de": "Erster"}


def test_a_translation_is_removed_and_brought_back(site):
    receipt = site.tools.change({"translations": {"en": None}})
    assert titles() == {"de": "Erster"}
    assert "last translation" in site.tools.refusal(
        "entity_save", entity=site.tools.ref(), values={"translations": {"de": None}}
    )
    site.tools.undo(receipt)
    assert titles() == {"en": "First", "de": "Erster"}


def test_removing_a_translation_needs_the_permission_to_delete(site):
    site.user.user_permissions.remove(Permission.objects.get(codename="delete_guide"))
    site.tools.refusal("entity_save", entity=site.tools.ref(), values={"translations": {"de": None}})
    assert "de" in titles()


def test_an_error_names_its_language(site):
    values = {"translations": {"de": {"title": "Neu"}, "fr": {"title": ""}}}
    assert "translations.fr.title" in site.tools.refusal("entity_save", entity=site.tools.ref(), values=values)


def test_a_tab_that_fails_late_leaves_nothing_in_the_packages_cache(site, monkeypatch):
    def save_model(self, request, obj, form, change):
        if obj.get_current_language() == "fr":
            raise PermissionDenied
        obj.save()

    monkeypatch.setattr(GuideAdmin, "save_model", save_model)
    values = {"translations": {"de": {"title": "Neu"}, "fr": {"title": "Neuf"}}}
    site.tools.refusal("entity_save", entity=site.tools.ref(), values=values)
    assert Guide.objects.language("de").get(pk=1).title == "Erster"


def test_a_rule_for_one_language_holds(site, monkeypatch):
    def get_readonly_fields(self, request, obj=None):
        return ["title"] if request.GET.get("language") == "de" else []

    monkeypatch.setattr(GuideAdmin, "get_readonly_fields", get_readonly_fields)
    site.change({"translations": {"de": {"title": "New"}}}, typed={"title": "New"}, query="?language=de", refused=True)


def test_a_tab_that_hides_a_field_withholds_the_translations(site, monkeypatch):
    def get_fields(self, request, obj=None):
        return ["pages"] if request.GET.get("language") == "de" else ["pages", "title"]

    monkeypatch.setattr(GuideAdmin, "get_fields", get_fields)
    assert site.tools.values() == {"pages": 1, "title": "First"}


def test_a_colleagues_translation_is_never_overwritten(site):
    handle = site.tools.call("entity_load", type=site.tools.type, id="1")["entity"]
    site.tools.call("field_set_value", entity=handle, field="translations", value={"en": {"title": "Ours"}})
    site.pages.change({"title": "Theirs"}, query="?language=de")
    assert "Conflict" in site.tools.refusal("entity_save", entity=handle)
    site.tools.refusal("entity_save", entity=handle, values={"translations": {"en": {"title": "Ours"}}})
    assert titles() == {"en": "First", "de": "Theirs"}


def test_translations_wait_for_approval_and_show_in_its_diff(site, client):
    client.force_login(User.objects.create_superuser("approver"))
    with exposed(Guide, write=True, approval=lambda ctx, write: "translations" in write.values):
        url = site.tools.change({"translations": {"de": None, "fr": {"title": "Premier"}}})["approval_url"]
        assert titles() == {"en": "First", "de": "Erster"}
        assert "fr title: Premier" in client.get(url).text
        client.post(url, {"decision": "approve"})
    assert titles() == {"en": "First", "fr": "Premier"}


@pytest.mark.parametrize(
    ("name", "found"), [("translations__title", [1]), ("translations__de__title", [1]), ("translations__en__title", [])]
)
def test_a_filter_looks_in_any_language_or_in_one(site, name, found):
    assert site.tools.list(filters={f"{name}__icontains": "erst"}) == found
