"""Tags are a list of texts."""

import pytest

from tests.packages.demo.taggit import CASES, Recipe
from tests.queries import captured_queries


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
        ({"tags__name__icontains": "E"}, [1, 3]),
        ({"not": {"tags": "quick"}}, [3]),
        ({"and": [{"tags": "quick"}, {"tags": "vegan"}]}, [1]),
        ({"tags__isnull": True}, []),
    ],
)
def test_a_filter_finds_each_row_with_the_tag_once(site, filters, found):
    assert sorted(site.tools.list(filters=filters)) == found


@pytest.mark.parametrize("tag", ['12" vinyl', "x" * 101, "", None])
def test_a_tag_that_would_not_be_stored_as_sent_is_refused(site, tag):
    assert "tags" in site.tools.refusal("entity_save", entity=site.tools.ref(), values={"tags": [tag]})


def test_a_draft_shows_its_tags_and_saves_none(site):
    handle = site.tools.call("entity_load", type="demo.recipe", id="1")["entity"]
    for change in ({"add": ["hot"]}, {"remove": ["vegan"]}):
        site.tools.call("field_set_value", entity=handle, field="tags", value=change)
    [change] = site.tools.call("entity_diff", entity=handle)["changes"]
    assert change == {"field": "tags", "old": ["quick", "vegan"], "new": ["hot", "quick"]}
    assert tags() == ["quick", "vegan"]
    Recipe.objects.get(pk=1).tags.add("cheap")
    assert "cheap" in site.tools.refusal("entity_save", entity=handle)


def test_a_bulk_edit_adds_to_each_rows_own_tags(site):
    site.tools.call(
        "entity_update_many", type="demo.recipe", filters={"tags": "quick"}, values={"tags": {"add": ["hot"]}}
    )
    items = site.tools.call("entity_list", type="demo.recipe", order=["name"])["items"]
    assert [item["values"]["tags"] for item in items] == [["hot", "quick", "vegan"], ["hot", "quick"], ["sweet"]]


def test_an_added_row_is_undone_with_its_tags(site):
    site.tools.undo(site.tools.add({"name": "New", "tags": ["hot"]}))
    assert not Recipe.objects.filter(name="New").exists()


def test_a_list_makes_no_query_for_each_row(site):
    counts = []
    for limit in (1, 1, 2):
        with captured_queries() as queries:
            site.tools.list(limit=limit)
        counts.append(len(queries))
    assert counts[1] == counts[2]
