"""Tags are a list of texts."""

import pytest

from tests.packages.demo.taggit import CASES, Recipe


@pytest.fixture
def site(start):
    return start(CASES["taggit"])


EDITS = [
    pytest.param(["sweet"], ["sweet"], id="replace"),
    pytest.param([], [], id="clear"),
    pytest.param({"add": ["hot"]}, ["hot", "quick", "vegan"], id="add"),
    pytest.param({"remove": ["quick"]}, ["vegan"], id="remove"),
    pytest.param({"add": ["sweet"], "remove": ["vegan"]}, ["quick", "sweet"], id="both"),
]


def tags():
    return sorted(Recipe.objects.get(pk=1).tags.names())


def test_tags_read_as_a_list(site):
    assert site.pages.load()["tags"] == ("writable", ["quick", "vegan"])
    assert site.tools.values()["tags"] in (["quick", "vegan"], ["vegan", "quick"])


@pytest.mark.parametrize(("value", "result"), EDITS)
def test_an_edit_is_saved_as_on_the_page(site, value, result):
    site.change({"tags": value}, typed={"tags": result})


@pytest.mark.parametrize(("value", "result"), EDITS)
def test_an_edit_is_undone(site, value, result):
    receipt = site.tools.change({"tags": value})
    assert tags() == result
    site.tools.undo(receipt)
    assert tags() == ["quick", "vegan"]


@pytest.mark.parametrize("tag", ["main course", "salt, pepper"])
def test_a_tag_with_a_space_or_a_comma_stays_one_tag(site, tag):
    site.change({"tags": [tag]}, typed={"tags": f'"{tag}"'})


@pytest.mark.parametrize(
    ("filters", "found"),
    [
        ({"tags": "quick"}, [1, 2]),
        ({"tags": "qui"}, []),
        ({"tags__in": ["vegan", "sweet"]}, [1, 3]),
        ({"tags__in": ["quick", "vegan"]}, [1, 2]),
    ],
)
def test_a_filter_finds_each_row_with_the_tag_once(site, filters, found):
    assert sorted(site.tools.list(filters=filters)) == found
