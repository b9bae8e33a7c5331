"""The tools send a row's version wherever the pages of django-concurrency do."""

import pytest

from tests.packages.demo.concurrency import CASES, Budget, BudgetAdmin


@pytest.fixture
def site(start):
    return start(CASES["concurrency"])


def test_an_action_runs_on_the_value_of_the_rows_box(site):
    site.same(lambda pages: pages.act("close"), lambda tools: tools.act("close"))


def test_a_bulk_edit_raises_the_version(site):
    site.same(
        lambda pages: pages.change({"name": "Changed"}),
        lambda tools: tools.call("entity_update_many", type=tools.type, filters={"id": 1}, values={"name": "Changed"}),
    )


def test_an_undo_is_a_further_version(site):
    site.same(
        lambda pages: [pages.change({"name": name}) for name in ("Changed", "First")],
        lambda tools: tools.undo(tools.change({"name": "Changed"})),
    )


def test_a_draft_does_not_overwrite_a_colleagues_save(site):
    draft = site.tools.call("field_set_value", entity=site.tools.ref(), field="name", value="Mine")["entity"]
    site.pages.change({"name": "Theirs"})
    assert "Conflict" in site.tools.refusal("entity_save", entity=draft)
    assert Budget.objects.get(pk=1).name == "Theirs"


@pytest.mark.parametrize("cell", ["", '<input type="checkbox" name="_selected_action" value="1,1" disabled>'])
def test_an_action_is_refused_for_a_row_that_cannot_be_ticked(site, monkeypatch, cell):
    monkeypatch.setattr(BudgetAdmin, "action_checkbox", lambda self, row: cell)
    assert "select demo.budget:1" in site.tools.refusal("entity_action", action="close", entities=[site.tools.ref()])
    assert not Budget.objects.get(pk=1).closed
