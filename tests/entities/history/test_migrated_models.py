"""History, undo, drafts and proposals across real migrations of the site's models."""

import importlib
import sys
from contextlib import ExitStack

import pytest
from django.apps import apps
from django.contrib import admin
from django.contrib.auth.models import Permission, User
from django.core.management import call_command
from django.db import connection
from django.db.migrations.loader import MigrationLoader
from django.urls import reverse

from handrail import AccessError, InputError
from handrail.entities.approval.decisions import approve
from handrail.models import Edit, Proposal
from tests.entities.admins import changes_of, draft, inline, new, save, unsaved
from tests.entities.approval.test_approval import visit
from tests.migrating import few_apps
from tests.wire import exposed, ok, refused

pytestmark = pytest.mark.django_db(transaction=True)

KEY = "('id', models.AutoField(primary_key=True))"
TEXT = "models.CharField(max_length=50, blank=True)"
INITIAL = [
    (
        f"CreateModel('Book', [{KEY}, ('title', {TEXT}), ('blurb', {TEXT}), ('code', models.IntegerField(default=7)),"
        " ('place', models.IntegerField(editable=False, default=0)), ('token', models.UUIDField(editable=False,"
        " default=uuid.uuid4))])"
    ),
    (
        f"CreateModel('Page', [{KEY}, ('text', {TEXT}), ('code', models.IntegerField(default=7)),"
        " ('book', models.ForeignKey('shelf.Book', models.CASCADE))])"
    ),
    "CreateModel('Novel', [], options={'proxy': True}, bases=('shelf.book',))",
]
RENAMES = [
    "DeleteModel('Novel')",
    "RenameField('book', 'title', 'name')",
    "RenameField('book', 'code', 'number')",
    "RenameField('page', 'text', 'words')",
    "RenameField('page', 'code', 'number')",
    "RenameModel('Page', 'Leaf')",
    "RenameModel('Book', 'Volume')",
]


class Shelf:
    """An app with a parent and an inline model, whose classes are made anew after each migration, as by a deploy."""

    def __init__(self, folder):
        self.folder, self.count, self.exposures, self.approval = folder, 0, ExitStack(), False

    def migrate(self, *operations):
        self.count += 1
        earlier = [("shelf", f"m{self.count - 1}")] if self.count > 1 else []
        (self.folder / f"m{self.count}.py").write_text(
            "import uuid\nfrom django.db import migrations, models\nfrom django.db.migrations import *\n"
            f"class Migration(migrations.Migration):\n dependencies = {earlier}\n operations = [{','.join(operations)}]"
        )
        self.go_to(self.count)

    def go_to(self, number):
        self.unload()
        importlib.invalidate_caches()
        with few_apps():
            call_command("migrate", "shelf", f"m{number}", verbosity=0)
        states = MigrationLoader(connection).project_state(("shelf", f"m{number}")).models.values()
        for state in sorted(states, key=lambda state: "proxy" in state.options):
            if state.app_label == "shelf":
                state.render(apps)
        models = apps.all_models["shelf"]
        self.parent, self.child = models.get("book") or models.get("volume"), models.get("page") or models.get("leaf")
        self.expose()

    def expose(self):
        self.exposures.close()
        if self.parent:
            site, hidden = admin.AdminSite("shelf"), ["code", "number"]
            inlines = [inline(self.child, exclude=hidden)] if self.child else []
            site.register(self.parent, exclude=hidden, inlines=inlines)
            options = {"write": True, "delete": True, "approval": self.approval, "site": site}
            self.exposures.enter_context(exposed(self.parent, **options))

    def unload(self):
        self.exposures.close()
        apps.all_models["shelf"].clear()
        apps.clear_cache()

    @property
    def ref(self):
        return f"{self.parent._meta.label_lower}:{self.parent.objects.get().pk}"


@pytest.fixture
def shelf(tmp_path, monkeypatch, settings, transactional_db):
    (folder := tmp_path / "shelf" / "migrations").mkdir(parents=True)
    for package in (folder, folder.parent):
        (package / "__init__.py").touch()
    monkeypatch.syspath_prepend(tmp_path)
    settings.INSTALLED_APPS = [*settings.INSTALLED_APPS, "shelf"]
    shelf = Shelf(folder)
    shelf.migrate(*INITIAL)
    yield shelf
    shelf.unload()
    with few_apps():
        call_command("migrate", "shelf", "zero", verbosity=0)
    for name in [name for name in sys.modules if name.split(".")[0] == "shelf"]:
        del sys.modules[name]


@pytest.fixture
def added(shelf, root):
    return save(root, new(root, shelf.parent, title="First", page_set={"add": [{"text": "Once"}]}))["change"]


def undo(user, change):
    return ok(user, "entity_undo", change=change)


def fields_in_history(user, reference):
    changes = ok(user, "entity_history", entity=reference)["changes"]
    return [{entry["field"]: (entry["old"], entry["new"]) for entry in change["fields"]} for change in changes]


def page_of(client, user, change):
    client.force_login(user)
    return client.get(reverse("admin:handrail_edit_change", args=[change]))


@pytest.mark.parametrize("model", ["book", "page"])
def test_a_new_field_stops_an_undo_only_while_it_is_filled_in(shelf, root, added, model):
    values = {"note": ("Mine", ""), "rank": (4, 3), "weight": (0, 5), "stamp": ("Paid", ""), "facts": ({"a": 1}, {})}
    shelf.migrate(
        f"AddField('{model}', 'note', {TEXT})",
        f"AddField('{model}', 'rank', models.IntegerField(default=3))",
        f"AddField('{model}', 'weight', models.IntegerField(db_default=5))",
        f"AddField('{model}', 'stamp', models.CharField(max_length=9, editable=False, default=''))",
        f"AddField('{model}', 'facts', models.JSONField(editable=False, default=dict))",
        f"AddField('{model}', 'uid', models.UUIDField(editable=False, default=uuid.uuid4))",
        f"AddField('{model}', 'likes', models.ManyToManyField('shelf.Book', blank=True, related_name='+'))",
    )
    rows = (shelf.parent if model == "book" else shelf.child).objects
    for name, (filled, unfilled) in values.items():
        rows.update(**{name: filled})
        assert "counts as edited" in refused("input", root, "entity_undo", change=added).message, name
        rows.update(**{name: unfilled})
    rows.get().likes.add(shelf.parent.objects.get())
    assert "counts as edited" in refused("input", root, "entity_undo", change=added).message
    rows.get().likes.clear()
    undo(root, added)
    assert not shelf.parent.objects.exists()


def test_a_column_that_nobody_can_edit_stops_an_undo_if_the_site_filled_it_later(shelf, root, added):
    shelf.parent.objects.update(place=1)
    assert "edited after" in refused("input", root, "entity_undo", change=added).message
    shelf.parent.objects.update(place=0, token="0" * 32)
    assert undo(root, added)["count"] == 1


def test_a_column_that_has_become_editable_has_no_record(shelf, root, added):
    shelf.migrate("AlterField('book', 'token', models.UUIDField(default=uuid.uuid4))")
    shelf.parent.objects.update(token="0" * 32)
    assert "counts as edited" in refused("input", root, "entity_undo", change=added).message


def test_history_its_page_and_undo_follow_renames(shelf, root, added, client):
    page = shelf.child.objects.get().pk
    change = save(root, shelf.ref, title="Second", page_set={"change": {str(page): {"text": "Twice"}}})["change"]
    shelf.migrate(*RENAMES)
    assert fields_in_history(root, shelf.ref) == [
        {"name": ("First", "Second"), f"leaf_set.{page}.words": ("Once", "Twice")},
        {"name": (None, "First"), f"leaf_set.{page}.words": (None, "Once")},
    ]
    assert "Twice" in page_of(client, root, change).text
    undo(root, change)
    assert (shelf.parent.objects.get().name, shelf.child.objects.get().words) == ("First", "Once")
    for model in (shelf.parent, shelf.child):
        model.objects.update(number=8)
        assert "was edited after" in refused("input", root, "entity_undo", change=added).message
        model.objects.update(number=7)
    undo(root, added)
    assert not shelf.parent.objects.exists()


def test_a_change_through_a_proxy_follows_a_rename(shelf, root, added, administer):
    administer(apps.get_model("shelf.Novel"))
    change = save(root, shelf.ref.replace("book", "novel"), title="Second")["change"]
    shelf.migrate("RenameField('book', 'title', 'name')")
    administer(apps.get_model("shelf.Novel"))
    undo(root, change)
    assert shelf.parent.objects.get().name == "First"


def test_a_reversed_migration_takes_the_names_back(shelf, root, added):
    shelf.migrate(*RENAMES)
    change = save(root, shelf.ref, name="Second")["change"]
    shelf.go_to(1)
    assert fields_in_history(root, shelf.ref)[0] == {"title": ("First", "Second")}
    undo(root, change)
    assert undo(root, added)["count"] == 1


def test_two_fields_may_swap_their_names(shelf, root, added):
    change = save(root, shelf.ref, title="Second")["change"]
    steps = [("title", "spare"), ("blurb", "title"), ("spare", "blurb")]
    shelf.migrate(*(f"RenameField('book', '{old}', '{new}')" for old, new in steps))
    undo(root, change)
    assert shelf.parent.objects.values_list("title", "blurb").get() == ("", "First")


def test_a_rename_is_followed_although_a_later_migration_fails(shelf, root, added):
    shelf.count = 2
    (shelf.folder / "m2.py").write_text(
        "from django.db import migrations\nclass Migration(migrations.Migration):\n dependencies = [('shelf', 'm1')]\n"
        " operations = [migrations.RenameField('book', 'title', 'name')]"
    )
    with pytest.raises(ZeroDivisionError):
        shelf.migrate("RunPython(lambda *_: 1 / 0)")
    shelf.go_to(2)
    assert fields_in_history(root, shelf.ref)[0]["name"] == (None, "First")


def test_drafts_follow_renames(shelf, root, added):
    removal = {"remove": [shelf.child.objects.get().pk], "add": [{"text": "Twice"}]}
    changed, unsaved_row = draft(root, shelf.ref, title="Second", page_set=removal), new(root, shelf.parent, title="B")
    shelf.migrate(*RENAMES)
    assert changes_of(root, changed)[0] == {"field": "name", "old": "First", "new": "Second"}
    shelf.child.objects.update(words="Theirs")
    assert "Conflict" in unsaved(root, changed).message
    shelf.child.objects.update(words="Once")
    save(root, changed), save(root, unsaved_row)
    assert sorted(shelf.parent.objects.values_list("name", flat=True)) == ["B", "Second"]
    assert shelf.child.objects.get().words == "Twice"


def test_waiting_proposals_follow_renames(shelf, root, added):
    shelf.approval = True
    shelf.expose()
    ok(root, "entity_delete", entity=shelf.ref)
    deletion = Proposal.objects.get().pk
    save(root, shelf.ref, title="Second")
    shelf.migrate(*RENAMES)
    assert len(ok(root, "entity_history", entity=shelf.ref)["proposals"]) == 2
    approve(visit(root), Proposal.objects.exclude(pk=deletion).get().pk)
    assert shelf.parent.objects.get().name == "Second"
    shelf.parent.objects.update(name="First")
    approve(visit(root), deletion)
    assert not shelf.parent.objects.exists()


def test_a_removed_field_is_shown_to_few_and_not_taken_for_a_new_one_of_its_name(shelf, root, added, client):
    change, handle = save(root, shelf.ref, title="Second")["change"], draft(root, shelf.ref, title="Drafted")
    shelf.approval = True
    shelf.expose()
    save(root, shelf.ref, title="Proposed")
    shelf.approval = False
    shelf.migrate("RemoveField('book', 'title')", f"AddField('book', 'title', {TEXT})", "RemoveField('page', 'text')")
    shelf.parent.objects.update(title="Second")
    latest, first = fields_in_history(root, shelf.ref)
    assert latest == {"title (removed)": ("First", "Second")}
    assert first[f"page_set.{shelf.child.objects.get().pk}.text (removed)"] == (None, "Once")
    assert "First" in page_of(client, root, change).text
    assert "no longer has" in refused("input", root, "entity_undo", change=change).message
    assert "entity_discard" in unsaved(root, handle).message
    with pytest.raises(AccessError, match="no longer has"):
        approve(visit(root), Proposal.objects.get().pk)
    assert shelf.parent.objects.get().title == "Second"

    colleague = User.objects.create_user("colleague", is_staff=True)
    content_type = apps.get_model("contenttypes.ContentType").objects.get_for_model(shelf.parent)
    colleague.user_permissions.add(Permission.objects.create(codename="change_book", content_type=content_type))
    assert "First" not in str(fields_in_history(colleague, shelf.ref))
    assert page_of(client, colleague, change).status_code == 404


def test_a_rename_that_handrail_did_not_see_is_shown_under_the_old_name(shelf, root, added, client, monkeypatch):
    change = save(root, shelf.ref, title="Second")["change"]
    with monkeypatch.context() as patch:
        patch.setattr("django.db.models.signals.pre_migrate.receivers", [])
        shelf.migrate("RenameField('book', 'title', 'name')")
    assert fields_in_history(root, shelf.ref)[0] == {"title": ("First", "Second")}
    assert page_of(client, root, change).status_code == 200


def test_the_changes_of_a_deleted_model_keep_their_page(shelf, root, added, client):
    change = save(root, shelf.ref, page_set={"add": [{"text": "Twice"}]})["change"]
    shelf.migrate("DeleteModel('Page')")
    assert "Twice" in page_of(client, root, change).text
    assert "no longer has" in refused("input", root, "entity_undo", change=change).message
    shelf.migrate("DeleteModel('Novel')", "DeleteModel('Book')", INITIAL[0])
    shelf.parent.objects.create(pk=1)
    assert fields_in_history(root, shelf.ref) == []
    assert "shelf.book" in page_of(client, root, added).text


def test_encrypted_values_follow_renames(shelf, root, added):
    shelf.migrate("AddField('book', 'options', models.JSONField(default=dict, blank=True))")
    shelf.parent.objects.update(options={"password": "first", "size": 1})
    change = save(root, shelf.ref, options={"password": "second", "size": 2})["change"]
    shelf.migrate("RenameField('book', 'options', 'extras')")
    assert "second" not in Edit.objects.latest("pk").data
    assert fields_in_history(root, shelf.ref)[0]["extras"][1]["size"] == 2
    undo(root, change)
    assert shelf.parent.objects.get().extras == {"password": "first", "size": 1}
    shelf.migrate("RemoveField('book', 'extras')")
    assert "second" not in str(fields_in_history(root, shelf.ref))


def test_an_undo_keeps_a_later_change_to_a_column_that_the_site_filled(shelf, root):
    shelf.migrate(
        "AddField('book', 'state', models.CharField(max_length=9, editable=False, default=''))",
        "AddField('book', 'version', models.IntegerField(editable=False, default=0))",
    )
    plain_save = shelf.parent.save

    def opening(row, **kwargs):
        row.state, row.version = "open", 1
        plain_save(row, **kwargs)

    shelf.parent.save = opening
    change = save(root, new(root, shelf.parent, title="Invoice"))["change"]
    shelf.parent.objects.update(state="paid", version=2)
    assert "edited after" in refused("input", root, "entity_undo", change=change).message
    shelf.parent.objects.update(state="open")
    assert undo(root, change)["count"] == 1


@pytest.fixture
def proposed_delete(shelf, root):
    shelf.migrate("AddField('book', 'likes', models.ManyToManyField('shelf.Page', blank=True, related_name='+'))")
    book = shelf.parent.objects.create(title="First")
    book.likes.add(shelf.child.objects.create(book=book))
    shelf.approval = True
    shelf.expose()
    ok(root, "entity_delete", entity=shelf.ref)
    return Proposal.objects.get().pk


@pytest.mark.parametrize(
    "operations",
    [
        [f"AddField('book', 'note', {TEXT})"],
        ["RemoveField('book', 'blurb')"],
        ["RemoveField('book', 'likes')", "DeleteModel('Page')"],
        ["RenameField('book', 'likes', 'fans')"],
        ["DeleteModel('Novel')", "RenameModel('Book', 'Volume')"],
    ],
    ids=["added column", "removed column", "removed model", "renamed links", "renamed model with links"],
)
def test_a_migration_is_no_conflict_for_a_proposed_delete(shelf, root, proposed_delete, operations):
    shelf.migrate(*operations)
    approve(visit(root), proposed_delete)
    assert not shelf.parent.objects.exists()


def test_an_edit_after_a_migration_is_a_conflict_for_a_proposed_delete(shelf, root, proposed_delete):
    shelf.migrate(f"AddField('book', 'note', {TEXT})")
    shelf.parent.objects.update(note="Keep")
    with pytest.raises(InputError, match="Conflict"):
        approve(visit(root), proposed_delete)
    shelf.parent.objects.update(note="")
    shelf.parent.objects.get().likes.clear()
    with pytest.raises(InputError, match="Conflict"):
        approve(visit(root), proposed_delete)
