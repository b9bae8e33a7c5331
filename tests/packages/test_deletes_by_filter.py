"""A delete of many rows goes through each package's own delete code, also where one row takes another with it."""

import pytest
from django.test import Client, RequestFactory

from handrail.entities.approval.decisions import approve
from handrail.models import Proposal
from tests.packages.demo import mptt, polymorphic, safedelete, treebeard
from tests.wire import exposed

CASES = mptt.CASES | treebeard.CASES | polymorphic.CASES | safedelete.CASES
TREES = mptt.CASES | treebeard.CASES


@pytest.mark.parametrize("name", CASES)
def test_all_of_the_listed_rows_go(start, name):
    tools = start(CASES[name]).tools
    listed = tools.list()
    assert tools.call("entity_delete", type=tools.type, all=True, dry_run=True)["matched"] == len(listed) > 0
    assert tools.list() == listed
    assert tools.call("entity_delete", type=tools.type, all=True)["saved"]
    assert not tools.case.model.objects.filter(pk__in=listed).exists()


@pytest.mark.parametrize("name", TREES)
def test_a_tree_is_sound_after_two_of_its_nodes_go(start, name):
    tools = start(TREES[name]).tools
    tools.call("entity_delete", entities=[tools.ref(), tools.ref(5)])
    assert [*tools.case.model.objects.values_list("name", flat=True)] == ["First", "Second"]
    if name == "mptt":
        assert mptt.Genre.objects.get(pk=1).is_leaf_node()
    else:
        assert not any(tools.case.model.objects.find_problems())


@pytest.mark.parametrize("name", TREES)
def test_a_proposal_to_delete_a_whole_branch_can_be_approved(start, name):
    tools = start(TREES[name]).tools
    with exposed(tools.case.model, write=True, delete=True, approval=True):
        tools.call("entity_delete", type=tools.type, filters={"name__in": ["Branch", "Leaf"]})
        approve(visit(tools.user), Proposal.objects.get().pk)
    assert sorted(tools.case.model.objects.values_list("name", flat=True)) == ["Acorn", "First", "Second"]


def visit(user):
    client = Client()
    client.force_login(user)
    request = RequestFactory().post("/")
    request.user, request.session = user, client.session
    return request
