"""The transitions that the change page has buttons for are actions."""

import pytest

from tests.packages.demo.fsm import CASES, Post
from tests.packages.pages import Form


@pytest.fixture
def site(start):
    return start(CASES["fsm-2"])


def buttons(site):
    return [value for name, value in Form(site.pages.change_page().text).buttons if name == "_fsm_transition_to"]


@pytest.mark.parametrize(("state", "offered"), [("draft", ["publish"]), ("published", ["withdraw"])])
def test_the_transitions_from_the_present_state_are_listed(site, state, offered):
    Post.objects.update(state=state)
    assert buttons(site) == offered
    assert site.tools.actions() == offered


def test_a_transition_does_what_its_button_does(site):
    site.same(
        lambda pages: pages.change({}, button=("_fsm_transition_to", "publish")), lambda tools: tools.act("publish")
    )


@pytest.mark.parametrize("name", ["withdraw", "ban", "expire"], ids=["another-state", "no-permission", "hidden"])
def test_a_transition_without_a_button_is_refused(site, name):
    site.same(
        lambda pages: pages.change({}, button=("_fsm_transition_to", name)),
        lambda tools: tools.act(name),
        writes=False,
        refused=True,
    )


def test_a_transition_with_a_form_takes_inputs(site):
    Post.objects.update(state="flagged")
    call = {"action": "reject", "entities": [site.tools.ref()]}
    assert '"name": "reason"' in site.tools.refusal("entity_action", **call)
    site.tools.call("entity_action", **call, inputs={"reason": "Too long"})
    assert Post.objects.values_list("state", "name").get(pk=1) == ("draft", "Too long")
