"""A whole tree is imported from one file, and a branch is deleted whichever of its rows is the older."""

import pytest

from handrail.entities.approval.decisions import approve
from handrail.models import Proposal
from tests.packages.test_deletes_by_filter import TREES, visit
from tests.wire import exposed

TABLE = "Name,Parent\nTwig,Bough\nTrunk,\nBough,trunk\nSprig,Second\n"
trees = pytest.mark.parametrize("name", TREES)


def parents(tools):
    items = tools.call("entity_list", type=tools.type, fields=["name", "parent"])["items"]
    return {item["label"]: (item["values"]["parent"] or {}).get("label", "").strip("- ") for item in items}


@trees
def test_a_line_names_its_parent_among_the_earlier_and_later_lines(start, name):
    tools = start(TREES[name]).tools
    before = parents(tools)
    tried = tools.call("entity_import", type=tools.type, text=TABLE, create=True, dry_run=True)
    assert (tried["created"], parents(tools)) == (4, before)
    change = tools.call("entity_import", type=tools.type, text=TABLE, create=True)["change"]
    assert parents(tools) == before | {"Twig": "Bough", "Trunk": "", "Bough": "Trunk", "Sprig": "Second"}
    if name == "mptt":
        tools.call("entity_undo", change=change)
        assert parents(tools) == before


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        ("A,B\nB,A", "circle"),
        ("A,A", "No choice"),
        ("A,\nA,\nB,A", "may mean line 2, line 3"),
        ("First,\nB,First", "may mean line 2, demo.genre:1"),
        (f"{'A' * 999},\nB,{'A' * 999}", "line 2"),
    ],
)
def test_a_parent_that_is_not_one_new_row_saves_nothing(start, lines, cause):
    tools = start(TREES["mptt"]).tools
    before = parents(tools)
    assert cause in tools.refusal("entity_import", type=tools.type, text=f"name,parent\n{lines}", create=True)
    assert parents(tools) == before


def test_a_proposal_cannot_link_to_its_own_new_rows_and_says_so(start):
    tools = start(TREES["mptt"]).tools
    with exposed(tools.case.model, write=True, approval=True):
        assert "waits for approval" in tools.refusal("entity_import", type=tools.type, text=TABLE, create=True)
    assert not Proposal.objects.exists()


@trees
def test_a_proposal_deletes_a_child_that_is_older_than_its_parent(start, name):
    tools = start(TREES[name]).tools
    tools.call("entity_save", entity=tools.ref(2), values={"parent": tools.ref(5)})
    with exposed(tools.case.model, write=True, delete=True, approval=True):
        tools.call("entity_delete", type=tools.type, filters={"name__in": ["Second", "Acorn"]})
        approve(visit(tools.user), Proposal.objects.get().pk)
    assert sorted(parents(tools)) == ["Branch", "First", "Leaf"]
