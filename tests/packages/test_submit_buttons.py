"""A submit button that a template adds to the change form is an action, with or without its leading underscore."""

import pytest

from tests.packages.demo.submit_buttons import CASES, Expense
from tests.packages.pages import Form


@pytest.fixture
def site(start):
    return start(CASES["submit-buttons"])


def test_only_the_extra_button_is_listed(site):
    assert ("_approve", "Approve") in Form(site.pages.change_page().text).buttons
    assert site.tools.actions() in (["approve"], ["_approve"])


def test_the_action_does_what_the_button_does(site):
    def approve(tools):
        return tools.act("approve" if "approve" in tools.actions() else "_approve")

    site.same(lambda pages: pages.change({}, button=("_approve", "Approve")), approve)


@pytest.mark.parametrize("name", ["approve", "_approve"])
def test_a_button_that_this_row_lacks_is_refused(site, name):
    Expense.objects.update(approved=True)
    site.same(
        lambda pages: pages.change({}, button=("_approve", "Approve")),
        lambda tools: tools.act(name),
        writes=False,
        refused=True,
    )
    assert site.tools.actions() == []
