"""What a browser changes in the fields that a colleague does not touch is no edit, and so no conflict."""

import json
from datetime import UTC, datetime, time

import pytest
from django.utils.crypto import salted_hmac

from blog.models import Article
from handrail.entities.approval.decisions import approve
from handrail.models import Edit, Proposal
from handrail.ui.review import entity_review, review_finish
from tests.browsers import log_in
from tests.entities.admins import changes_of, draft, fresh, inline, new, save, unsaved
from tests.entities.approval.test_approval import visit
from tests.servers import serve
from tests.wire import WIRE, exposed, ok, ref, refused
from tests.zoo.models import Enclosure, Sign, Specimen

MOMENT = datetime(2030, 1, 2, 3, 4, 5, 678, UTC)
UNTOUCHED = [
    ("text", "One\ntwo", "One\r\ntwo", "Ours"),
    ("text", " One\ntwo\n", "One\r\ntwo", "Ours"),
    ("nullable_char", "", None, "Ours"),
    ("datetime", MOMENT, MOMENT.replace(microsecond=0), "2031-01-01T00:00:00Z"),
    ("time", time(3, 4, 5, 678), time(3, 4, 5), "10:00"),
]


def store(row, **values):
    type(row).objects.filter(pk=row.pk).update(**values)


@pytest.mark.parametrize(("field", "before", "posted", "ours"), UNTOUCHED)
def test_a_draft_and_an_expectation_still_hold(root, field, before, posted, ours):
    row = Specimen.objects.create(**{field: before})
    expect = {field: ok(root, "field_get_value", entity=ref(row), field=field)["value"]}
    handle = draft(root, row, **{field: ours})
    store(row, **{field: posted})
    assert "theirs" not in changes_of(root, handle)[0]
    assert ok(root, "entity_save", entity=ref(row), values={"integer": 1}, expect=expect)["saved"]
    assert save(root, handle)["saved"]


@pytest.mark.parametrize(
    ("field", "before", "theirs", "ours"),
    [("text", "One\ntwo", "One\r\n\r\ntwo", "Ours"), ("time", time(3, 4, 5, 1), time(3, 4, 5, 2), "10:00")],
)
def test_any_other_difference_is_still_a_conflict(root, field, before, theirs, ours):
    row = Specimen.objects.create(**{field: before})
    handle = draft(root, row, **{field: ours})
    store(row, **{field: theirs})
    assert "Conflict" in unsaved(root, handle).message


def test_a_conflict_shows_only_what_the_colleague_typed(root):
    row = Specimen.objects.create(text="A line.\n" * 100 + "End")
    handle = draft(root, row, text="Ours")
    store(row, text="A line.\r\n" * 100 + "Fin")
    assert [(hunk["old"], hunk["new"]) for hunk in unsaved(root, handle).errors[0].data["their_hunks"]] == [
        ("End", "Fin")
    ]


def test_a_change_to_nothing_but_line_ends_is_saved_and_undone(root):
    row = Specimen.objects.create(text="One\r\ntwo")
    change = save(root, row, text="One\ntwo")["change"]
    assert fresh(row).text == "One\ntwo"
    ok(root, "entity_undo", change=change)
    assert fresh(row).text == "One\r\ntwo"


@pytest.mark.parametrize("fields", [["name", "notes"], ["name"]], ids=["recorded", "sealed"])
def test_an_add_is_undone(root, administer, fields):
    def save_model(self, request, row, form, change):
        row.notes, row.opened = "One\ntwo\n", MOMENT
        row.save()

    with exposed(Enclosure, write=True, delete=True, site=administer(Enclosure, fields=fields, save_model=save_model)):
        change = save(root, new(root, Enclosure, name="Pen"))["change"]
        Enclosure.objects.update(notes="One\r\ntwo", opened=MOMENT.replace(microsecond=0))
        ok(root, "entity_undo", change=change)
    assert not Enclosure.objects.exists()


@pytest.mark.parametrize(("then", "now"), [("a\r\nb ", "a\r\nb "), ("a\nb", "a\r\nb")])
def test_a_seal_that_was_taken_over_the_raw_text_still_matches(root, administer, then, now):
    with exposed(Enclosure, write=True, delete=True, site=administer(Enclosure, fields=["name"])):
        change = save(root, new(root, Enclosure, name="Pen"))["change"]
        row, data = Enclosure.objects.get(), json.loads(Edit.objects.get().data)
        seal = salted_hmac("handrail.entities.history.seals", json.dumps([row.pk, "notes", then]), algorithm="sha256")
        del data["key"]
        data["seals"]["notes"] = seal.hexdigest()[:16]
        Edit.objects.update(data=json.dumps(data))
        store(row, notes="Edited")
        assert "edited" in refused("input", root, "entity_undo", change=change).message
        store(row, notes=now)
        assert ok(root, "entity_undo", change=change)["count"] == 1


def test_an_inline_row_is_removed(root, administer):
    administer(Enclosure, fields=["name"], inlines=[inline(Sign)])
    sign = Sign.objects.create(enclosure=Enclosure.objects.create(name="Pen"), text="Keep out ")
    handle = draft(root, sign.enclosure, sign={"remove": [sign.pk]})
    store(sign, text="Keep out")
    save(root, handle)
    assert not Sign.objects.exists()


@pytest.mark.parametrize("tool", ["entity_delete", "entity_action"])
def test_a_delete_and_an_action_are_approved(root, administer, tool):
    def lock(modeladmin, request, rows):
        rows.update(locked=True)

    site, row = administer(Enclosure, actions=[lock]), Enclosure.objects.create(name="Pen", notes="One\ntwo")
    arguments = {"entity": ref(row)} if tool == "entity_delete" else {"entities": [ref(row)], "action": "lock"}
    with exposed(Enclosure, write=True, delete=True, approval=True, site=site):
        ok(root, tool, **arguments)
        store(row, notes="One\r\ntwo", opened=row.opened.replace(microsecond=0))
        approve(visit(root), Proposal.objects.get().pk)
    assert not Enclosure.objects.filter(locked=False).exists()


@pytest.mark.browser
@pytest.mark.django_db(transaction=True)
def test_undo_approval_and_the_review_work_after_a_real_browser_has_saved_another_field(page, editor, article):
    def save_in_browser(title):
        page.goto(f"{site.url}/admin/blog/article/{article.pk}/change/")
        page.fill("[name=title]", title)
        page.click("[name=_save]")
        page.wait_for_selector(".messagelist .success")
        assert "\r\n" in fresh(article).body

    with serve() as site:
        log_in(page, site.url, "editor")
        body, change = article.body, save(editor, article, body="One\ntwo")["change"]
        save_in_browser("First")
        ok(editor, "entity_undo", change=change)
        assert fresh(article).body == body

        with exposed(Article, write=True, approval=True):
            save(editor, article, body="Three\nfour")
            save_in_browser("Second")
            approve(visit(editor), Proposal.objects.get().pk)
        assert fresh(article).body == "Three\nfour"

        handle = draft(editor, article, body="Five\nsix")
        version = entity_review.run(editor, {"entity": handle}, invoker=WIRE).outputs["version"]
        save_in_browser("Third")
        assert finish(editor, handle, version) == "saved"
        assert (fresh(article).title, fresh(article).body) == ("Third", "Five\nsix")


def finish(user, handle, version):
    arguments = {"entity": handle, "version": version, "decision": "save"}
    return review_finish.run(user, arguments, invoker=WIRE).outputs["state"]
