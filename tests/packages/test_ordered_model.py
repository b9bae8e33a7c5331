"""django-ordered-model renumbers rows that the caller did not name."""

import pytest

from tests.packages.demo.ordered_model import CASES, Serving


@pytest.fixture
def site(start):
    return start(CASES["ordered-model"])


def places():
    return list(Serving.objects.order_by("pk").values_list("name", "meal", "order"))


def test_the_list_has_the_order_of_the_change_list(site):
    Serving.objects.get(pk=3).top()
    assert site.tools.list() == site.pages.list() == [3, 1, 2]


def test_the_order_is_not_written_as_a_number(site):
    before = places()
    assert "order" in site.tools.refusal("entity_save", entity=site.tools.ref(), values={"order": 2})
    assert places() == before


def test_an_undone_move_does_what_moving_back_on_the_page_does(site):
    site.same(
        lambda pages: [pages.change({"meal": meal}) for meal in (2, 1)],
        lambda tools: tools.undo(tools.change({"meal": 2})),
    )
