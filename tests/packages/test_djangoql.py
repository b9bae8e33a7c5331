"""A search in the language of djangoql."""

import pytest

from handrail import entities
from tests.packages.demo.djangoql import CASES, Lead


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


def test_a_query_keeps_out_of_a_type_whose_policy_shows_less_than_its_admin(site):
    class Nameless(entities.AdminPolicy):
        def fields(self, ctx, row):
            return []

    entities.unexpose(Lead)
    try:
        entities.expose(Lead, policy=Nameless)
        assert "search" in site.tools.refusal("entity_list", type=site.tools.type, search='name = "First"')
    finally:
        entities.unexpose(Lead)
        entities.expose(Lead, write=True, delete=True)
