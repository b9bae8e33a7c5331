"""A row's translations are the field ``translations``, by language."""

import pytest

from tests.packages.demo.parler import CASES, Guide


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
