"""A nested inline is an inline's value inside a row of the outer inline."""

import pytest
from django.contrib.auth.models import Permission

from tests.packages.demo.nested_admin import CASES


@pytest.fixture
def site(start):
    return start(CASES["nested-admin"])


def in_the_lesson(exercises):
    return {"lessons": {"change": {"1": {"exercises": exercises}}}}


NEW_LESSON = {"lessons": {"add": [{"name": "Tides", "exercises": {"add": [{"name": "Ebb"}, {"name": "Flood"}]}}]}}


def test_the_inner_rows_are_read(site):
    assert site.pages.load()["lessons.1.exercises"] == ("inline", ["1", "2"])
    [lesson] = site.tools.values()["lessons"]
    assert [(str(row["id"]), row["name"]) for row in lesson.get("exercises", [])] == [("1", "Bowline"), ("2", "Hitch")]


@pytest.mark.parametrize(
    "values",
    [
        pytest.param(in_the_lesson({"add": [{"name": "Splice"}]}), id="add"),
        pytest.param(in_the_lesson({"change": {"2": {"name": "Clove hitch"}}}), id="change"),
        pytest.param(in_the_lesson({"remove": [1]}), id="remove"),
        pytest.param(NEW_LESSON, id="add-both-levels"),
        pytest.param({"lessons": {"remove": [1]}}, id="remove-both-levels"),
    ],
)
def test_an_inner_row_is_saved_as_on_the_page(site, values):
    site.change(values)


def test_a_new_row_is_added_with_both_levels(site):
    values = {"name": "New", **NEW_LESSON}
    site.same(lambda pages: pages.add(values), lambda tools: tools.add(values))


def test_an_invalid_inner_row_is_refused(site):
    values = in_the_lesson({"change": {"1": {"name": ""}}})
    site.change(values, refused=True)


def test_an_inner_row_needs_its_own_permission(site):
    site.user.user_permissions.remove(Permission.objects.get(codename="delete_exercise"))
    values = in_the_lesson({"remove": [1]})
    site.change(values, refused=True)
