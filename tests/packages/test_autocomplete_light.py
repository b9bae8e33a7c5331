"""``field_choices`` offers the rows that the field's autocomplete view offers."""

import pytest
from django.urls import reverse

from tests.packages.demo.autocomplete_light import CASES


@pytest.fixture
def site(start):
    return start(CASES["autocomplete-light"])


@pytest.mark.parametrize(("search", "offered"), [("", ["Acme", "Bolt"]), ("a", ["Acme"]), ("ajax", [])])
def test_choices_leave_out_what_the_view_withholds(site, search, offered):
    results = site.pages.get(reverse("supplier-autocomplete"), {"q": search}).json()["results"]
    assert [result["text"] for result in results] == offered
    choices = site.tools.call("field_choices", type="demo.purchase", field="supplier", search=search)["choices"]
    assert [choice["label"] for choice in choices] == offered
