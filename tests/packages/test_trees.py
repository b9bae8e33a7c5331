"""In django-mptt and django-treebeard, a move is one value of the field ``parent``. The case's row has one child."""

import pytest

from tests.packages.demo import mptt, treebeard
from tests.packages.pages import Refused

CASES = mptt.CASES | treebeard.CASES
MOVES = pytest.mark.parametrize("parent", [2, 5, None], ids=["another-tree", "under-a-sibling", "root"])


@pytest.fixture(params=CASES)
def site(request, start):
    return start(CASES[request.param])


def outline(site):
    """Return each node's name and depth, from top to bottom, as the tree's own columns have them."""
    if site.case.model is mptt.Genre:
        return list(mptt.Genre.objects.values_list("name", "level"))
    assert not any(site.case.model.objects.find_problems())
    return list(site.case.model.objects.get_tree().values_list("name", "depth"))


def typed(site, parent):
    """Return what a person chooses on the page."""
    if site.case.model is mptt.Genre:
        return {"parent": parent}
    position = "sorted-child" if site.case.model.node_order_by else "first-child"
    return {"treebeard_ref_node": parent, "treebeard_position": position}


def test_the_parent_reads_as_a_reference_or_null(site):
    assert site.tools.values().get("parent") == {"ref": site.tools.ref(1), "label": "First"}
    assert site.tools.values(1)["parent"] is None


@MOVES
def test_a_move_is_saved_as_on_the_page(site, parent):
    site.change({"parent": parent and site.tools.ref(parent)}, typed=typed(site, parent))


@MOVES
def test_a_move_is_undone(site, parent):
    before = outline(site)
    receipt = site.tools.change({"parent": parent and site.tools.ref(parent)})
    assert outline(site) != before
    site.tools.undo(receipt)
    assert outline(site) == before


def test_a_node_is_added_under_a_parent(site):
    site.same(
        lambda pages: pages.add({"name": "New", **typed(site, 2)}),
        lambda tools: tools.add({"name": "New", "parent": tools.ref(2)}),
    )


@pytest.mark.parametrize("parent", [3, 4], ids=["itself", "its-child"])
def test_a_move_into_the_node_itself_is_refused(site, parent):
    site.same(
        lambda pages: pages.change(typed(site, parent)),
        lambda tools: tools.change({"parent": tools.ref(parent)}),
        writes=False,
        refused=True,
    )


@pytest.fixture
def menu(start):
    return start(treebeard.CASES["treebeard-unsorted"])


def test_an_undo_puts_a_node_back_at_its_place_among_its_siblings(menu):
    before = outline(menu)
    receipt = menu.tools.call("entity_save", entity=menu.tools.ref(5), values={"parent": menu.tools.ref(2)})
    menu.tools.undo(receipt)
    assert outline(menu) == before


def test_a_node_is_put_after_a_sibling_and_not_after_a_stranger(menu):
    menu.tools.refusal("entity_save", entity=menu.tools.ref(3), values={"previous_sibling": menu.tools.ref(2)})
    menu.change({"previous_sibling": menu.tools.ref(5)}, typed={"treebeard_ref_node": 5, "treebeard_position": "right"})


def test_a_filter_or_an_order_by_a_parent_without_a_column_is_refused(menu):
    for arguments in (
        {"filters": {"parent": menu.tools.ref(1)}},
        {"filters": {"parent__name": "First"}},
        {"order": ["parent"]},
    ):
        with pytest.raises(Refused, match="no column"):
            menu.tools.call("entity_list", type=menu.tools.type, **arguments)
