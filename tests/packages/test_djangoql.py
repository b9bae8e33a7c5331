"""A search in the language of djangoql."""

import pytest

from tests.packages.demo.djangoql import CASES


@pytest.fixture
def site(start):
    return start(CASES["djangoql"])


def test_a_search_follows_a_relation(site):
    query = 'referrer.name = "Ann"'
    assert site.tools.search(query) == site.pages.search(query) == [1]


def test_a_search_that_the_admin_cannot_read_is_refused_in_its_words(site):
    assert "Unknown field: nme" in site.pages.get(site.pages.url("changelist"), {"q": 'nme = "First"'}).text
    assert "Unknown field: nme" in site.tools.refusal("entity_list", type=site.tools.type, search='nme = "First"')


@pytest.mark.parametrize(
    "query", ['api_key startswith "a"', 'referrer.client_secret ~ "tul"', 'follows.api_key = "xyz"']
)
def test_a_search_in_a_secret_is_refused(site, query):
    assert site.pages.search(query) == [1]
    assert "search" in site.tools.refusal("entity_list", type=site.tools.type, search=query)


def test_a_query_may_have_many_words(site):
    query = " or ".join(f"id = {key}" for key in range(2, 9))
    assert site.tools.search(query) == site.pages.search(query) == [2]
