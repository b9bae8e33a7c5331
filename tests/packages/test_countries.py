"""Several countries are a list of their codes."""

import pytest

from tests.packages.demo.countries import CASES, Shipper


@pytest.fixture
def site(start):
    return start(CASES["countries"])


EDITS = [
    pytest.param(["IT", "JP"], ["IT", "JP"], id="replace"),
    pytest.param([], [], id="clear"),
    pytest.param({"add": ["IT"]}, ["DE", "FR", "IT"], id="add"),
    pytest.param({"remove": ["DE"]}, ["FR"], id="remove"),
    pytest.param({"add": ["IT"], "remove": ["FR"]}, ["DE", "IT"], id="both"),
]


def served():
    return [country.code for country in Shipper.objects.get(pk=1).serves]


def test_one_country_reads_as_its_code_and_several_as_a_list(site):
    assert site.pages.load()["serves"] == ("writable", ["DE", "FR"])
    values = site.tools.values()
    assert (values["home"], values["serves"]) == ("NZ", ["DE", "FR"])


@pytest.mark.parametrize(("value", "result"), EDITS)
def test_an_edit_is_saved_as_on_the_page(site, value, result):
    site.change({"serves": value}, typed={"serves": result})


@pytest.mark.parametrize(("value", "result"), EDITS)
def test_an_edit_is_undone(site, value, result):
    receipt = site.tools.change({"serves": value})
    assert served() == result
    site.tools.undo(receipt)
    assert served() == ["DE", "FR"]


@pytest.mark.parametrize("values", [{"home": "IE"}, {"name": "Changed"}])
def test_the_list_stays_when_another_field_changes(site, values):
    site.change(values)


def test_an_unknown_country_is_refused(site):
    values = {"serves": ["DE", "XX"]}
    site.change(values, refused=True)


@pytest.mark.parametrize(
    ("filters", "found"),
    [
        ({"serves": "DE"}, [1, 2]),
        ({"serves": "FR"}, [1]),
        ({"serves__in": ["FR", "JP"]}, [1, 3]),
        ({"home": "AU"}, [2, 3]),
    ],
)
def test_a_filter_finds_each_row_with_the_country(site, filters, found):
    assert sorted(site.tools.list(filters=filters)) == found
