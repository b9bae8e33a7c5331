"""An import of a tree's nodes can be undone, unless someone has built on them."""

import pytest

from tests.packages.pages import Refused
from tests.packages.test_trees import CASES, outline


@pytest.fixture(params=CASES)
def site(request, start):
    return start(CASES[request.param])


def import_branch(site):
    rows = [{"name": "Parent", "parent": None}, {"name": "Child", "parent": "Parent"}]
    return site.tools.call("entity_import", type=site.tools.type, rows=rows, key="name", create=True)


def test_a_parent_and_its_child_are_undone(site):
    before = outline(site)
    site.tools.undo(import_branch(site))
    assert outline(site) == before


def test_a_child_that_was_added_later_stops_the_undo(site):
    receipt = import_branch(site)
    site.tools.add({"name": "Later", "parent": site.tools.ref(site.case.model.objects.get(name="Parent").pk)})
    before = outline(site)
    with pytest.raises(Refused):
        site.tools.undo(receipt)
    assert outline(site) == before


def test_a_later_move_stops_the_undo(site):
    receipt = import_branch(site)
    site.tools.change({"parent": site.tools.ref(2)}, site.case.model.objects.get(name="Child").pk)
    before = outline(site)
    with pytest.raises(Refused):
        site.tools.undo(receipt)
    assert outline(site) == before
