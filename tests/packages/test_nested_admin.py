"""A nested inline is an inline's value inside a row of the outer inline."""

import pytest
from django.contrib.auth.models import Permission, User

from tests.packages.demo.nested_admin import CASES, Course, Exercise, ExerciseInline, Hint, Lesson, Verse
from tests.wire import exposed


@pytest.fixture
def site(start):
    return start(CASES["nested-admin"])


def in_the_lesson(exercises):
    return {"lessons": {"change": {"1": {"exercises": exercises}}}}


NEW_LESSON = {"lessons": {"add": [{"name": "Tides", "exercises": {"add": [{"name": "Ebb"}, {"name": "Flood"}]}}]}}
WRITES = [
    pytest.param(in_the_lesson({"add": [{"name": "Splice"}]}), id="add"),
    pytest.param(in_the_lesson({"change": {"2": {"name": "Clove hitch"}}}), id="change"),
    pytest.param(in_the_lesson({"remove": [1]}), id="remove"),
    pytest.param(in_the_lesson({"change": {"2": {"hints": {"change": {"1": {"name": "Once"}}}}}}), id="third-level"),
    pytest.param(in_the_lesson({"add": [{"name": "Bend", "hints": {"add": [{"name": "Pull"}]}}]}), id="add-two-inner"),
    pytest.param(NEW_LESSON, id="add-both-levels"),
    pytest.param({"lessons": {"remove": [1]}}, id="remove-all-levels"),
]


def tree():
    return [list(model.objects.order_by("pk").values()) for model in (Lesson, Exercise, Hint)]


def names():
    return sorted(Hint.objects.values_list("name")), sorted(Exercise.objects.values_list("lesson__name", "name"))


def drafted(site, *edits):
    """Return a handle whose lessons have been set once for each edit."""
    handle = site.tools.call("entity_load", type=site.tools.type, id="1")["entity"]
    for values in edits:
        site.tools.call("field_set_value", entity=handle, field="lessons", value=values["lessons"])
    return handle


def test_the_inner_rows_are_read(site):
    assert site.pages.load()["lessons.1.exercises"] == ("inline", ["1", "2"])
    [lesson] = site.tools.values()["lessons"]
    assert [(str(row["id"]), row["name"]) for row in lesson.get("exercises", [])] == [("1", "Bowline"), ("2", "Hitch")]


@pytest.mark.parametrize("values", WRITES)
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
    site.change({"lessons": {"change": {"1": {"name": "Ropes"}}}})
    assert "lessons.1.exercises" in site.tools.refusal(
        "entity_save", entity=site.tools.ref(), values={"lessons": {"remove": [1]}}
    )


@pytest.mark.parametrize("values", WRITES)
def test_an_inner_row_is_undone_and_redone(site, values):
    before = tree()
    receipt = site.tools.change(values)
    after = tree()
    undone = site.tools.undo(receipt)
    assert tree() == before != after
    site.tools.call("entity_undo", change=undone["change"])
    assert tree() == after


def test_a_new_row_with_both_levels_is_undone(site):
    before = tree()
    site.tools.undo(site.tools.add({"name": "New", **NEW_LESSON}))
    assert tree() == before


def test_an_undo_keeps_an_inner_row_that_a_colleague_has_added(site):
    receipt = site.tools.change(NEW_LESSON)
    Lesson.objects.get(name="Tides").exercises.create(name="Theirs")
    assert "depend" in site.tools.refusal("entity_undo", change=receipt["change"])


def test_history_names_an_inner_row_by_its_path(site):
    site.tools.change(in_the_lesson({"change": {"2": {"name": "Clove hitch"}}}))
    site.tools.change({"lessons": {"remove": [1]}})
    history = str(site.tools.call("entity_history", entity=site.tools.ref()))
    assert "'lessons.1.exercises.2.name', 'old': 'Hitch', 'new': 'Clove hitch'" in history
    assert "'lessons.1.exercises.2.hints.1.name', 'old': 'Twice'" in history


@pytest.mark.parametrize("values", WRITES)
def test_an_inner_row_waits_for_approval(site, client, values):
    before = tree()
    expected, _ = site._attempt(lambda pages: pages.change(values) or names(), site.pages)
    client.force_login(User.objects.create_superuser("approver"))
    with exposed(Course, write=True, approval=lambda ctx, write: "lessons" in write.values):
        url = site.tools.change(values)["approval_url"]
        assert tree() == before
        assert any(noun in client.get(url).text for noun in ("Exercise ", "Hint "))
        client.post(url, {"decision": "approve"})
    assert names() == expected


@pytest.mark.parametrize(
    ("values", "theirs"),
    [
        (in_the_lesson({"change": {"1": {"name": "Ours"}}}), lambda: Exercise.objects.update(name="Theirs")),
        ({"lessons": {"remove": [1]}}, lambda: Hint.objects.update(name="Theirs")),
        ({"lessons": {"remove": [1]}}, lambda: Exercise.objects.create(lesson_id=1, name="Theirs")),
        (in_the_lesson({"add": [{"name": "Ours"}]}), lambda: Lesson.objects.all().delete()),
    ],
)
def test_a_colleagues_write_to_an_inner_row_stops_the_save(site, values, theirs):
    handle = drafted(site, values)
    theirs()
    before = tree()
    assert "lessons.1.exercises" in site.tools.refusal("entity_save", entity=handle)
    assert tree() == before


def test_inner_rows_stay_with_their_drafted_row_when_another_is_taken_back(site):
    rows = [{"name": name, "exercises": [{"name": f"In {name}"}]} for name in "ABC"]
    handle = drafted(site, {"lessons": {"add": rows}}, {"lessons": {"remove": ["new-1"]}})
    site.tools.call("entity_save", entity=handle)
    assert names()[1] == [("B", "In B"), ("C", "In C"), ("Knots", "Bowline"), ("Knots", "Hitch")]


def test_discarding_an_inline_discards_those_inside_it(site):
    handle = drafted(site, in_the_lesson({"remove": [1]}))
    site.tools.call("entity_discard", entity=handle, fields=["lessons"])
    assert not site.tools.call("entity_save", entity=handle)["saved"]


def test_what_an_inner_inline_hides_is_hidden(site, monkeypatch):
    monkeypatch.setattr(ExerciseInline, "get_queryset", lambda self, request: Exercise.objects.filter(pk=1))
    assert "Hitch" not in str(site.tools.values())
    site.change(in_the_lesson({"change": {"2": {"name": "Ours"}}}), refused=True)


def test_a_new_row_of_a_sortable_inline_comes_last(site):
    for added in ("AB", "C"):
        site.tools.change({"lessons": {"change": {"1": {"verses": {"add": [{"name": name} for name in added]}}}}})
    assert list(Verse.objects.order_by("position").values_list("name", "position")) == [("A", 0), ("B", 1), ("C", 2)]
