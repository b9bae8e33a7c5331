"""A sortable inline is reordered by the values of its order field, which dragging writes into hidden inputs."""

import pytest

from tests.packages.demo.sortable import CASES, Track


@pytest.fixture
def site(start):
    return start(CASES["sortable2-inline"])


LAST_FIRST = {"tracks": {"change": {"3": {"position": 1}, "1": {"position": 2}, "2": {"position": 3}}}}


def names():
    return [track.name for track in Track.objects.all()]


def test_the_list_has_the_order_of_the_change_list(site):
    assert site.pages.list() == [2, 1, 3]
    assert site.tools.list() == [2, 1, 3]


def test_an_inline_is_reordered_as_by_dragging(site):
    site.change(LAST_FIRST)


def test_a_reordered_inline_reads_in_its_new_order(site):
    site.pages.change(LAST_FIRST)
    rows = [(row["name"], row.get("position")) for row in site.tools.values()["tracks"]]
    assert rows == [("Finale", 1), ("Intro", 2), ("Theme", 3)]


def test_a_reordering_is_undone(site):
    receipt = site.tools.change(LAST_FIRST)
    assert names() == ["Finale", "Intro", "Theme"]
    site.tools.undo(receipt)
    assert names() == ["Intro", "Theme", "Finale"]
