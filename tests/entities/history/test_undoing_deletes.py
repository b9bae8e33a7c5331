"""A delete is undone whole, or the receipt and the undo say why it cannot be."""

import json
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from uuid import uuid4

import pytest
from django.contrib import admin
from django.contrib.auth.models import User
from django.db import transaction
from django.db.models import F, JSONField, Model, Value
from django.db.models.signals import post_delete, post_save
from django.urls import reverse
from django.utils import timezone

from blog.models import Article, Author, Image, Source, Tag
from handrail.entities.writes import journal
from handrail.models import Edit
from tests.entities.admins import save, staff
from tests.entities.history.tables import content, holders_of
from tests.entities.history.test_history import history, seen_in_the_admin
from tests.vault.exposures import vault_exposed
from tests.vault.models import Case, Payment, Reading, Region, Slot, Station
from tests.wire import exposed, ok, ref, refused
from tests.zoo.habitats import Duck, Heron, Lake, Marsh, Pond, Reed
from tests.zoo.models import Keeper, Specimen, Sticker


@pytest.fixture
def deletable(request, db):
    def deletable(model, **options):
        (site := admin.AdminSite("deleting")).register(model)
        exposure = exposed(model, write=True, delete=True, site=site, **options)
        exposure.__enter__()
        request.addfinalizer(lambda: exposure.__exit__(None, None, None))

    return deletable


def delete(user, row):
    return ok(user, "entity_delete", entity=ref(row))


def undo(user, receipt):
    return ok(user, "entity_undo", change=receipt["change"])


def why_not(user, receipt, category="input"):
    before = content()
    message = refused(category, user, "entity_undo", change=receipt["change"]).message
    assert content() == before
    return message


def comes_back(user, row):
    before = content()
    receipt = delete(user, row)
    assert receipt["can_undo"], receipt["why_not"]
    assert content() != before
    undone = undo(user, receipt)
    assert content() == before
    return undone


def test_a_row_comes_back_with_its_cascade_its_links_and_their_keys(editor, article):
    assert comes_back(editor, article)["count"] == 1


def test_every_kind_of_value_comes_back_exactly(root, deletable):
    deletable(Specimen)
    row = Specimen.objects.create(
        big=2**62 + 1,
        binary=b"\x00\xff'%s",
        boolean=True,
        char=" 100% 'é' \\ ",
        date=date(2027, 1, 2),
        datetime=datetime(2027, 1, 2, 3, 4, 5, 678901, UTC),
        decimal=Decimal("12345678.0001"),
        duration=timedelta(days=-3, microseconds=1),
        float=0.1 + 0.2,
        ip="::1",
        json={"b": [1.5, None], "a": "ü"},
        positive=4,
        text="a\r\nb",
        time=time(1, 2, 3, 4),
        uuid=uuid4(),
        keeper=Keeper.objects.create(code="k"),
    )
    comes_back(root, row)
    comes_back(root, null := Specimen.objects.create(json=Value(None, JSONField())))
    assert Specimen.objects.filter(pk=null.pk, json__isnull=False).exists()


def test_parents_generic_relations_cycles_and_defaults_come_back(root, deletable):
    deletable(Lake)
    home, lake = Pond.objects.create(pk=1, name="Home"), Lake.objects.create(pk=2, name="Tarn", depth=9)
    below = Pond.objects.create(pk=3, name="Below", upstream=lake)
    Pond.objects.filter(pk=lake.pk).update(upstream=below)
    lake.neighbours.add(home)
    lake.stickers.create(text="Deep")
    Duck.objects.create(name="Dab", pond=lake)
    before, receipt = content(), delete(root, lake)
    assert (Pond.objects.count(), Sticker.objects.count(), Duck.objects.get().pond) == (1, 0, home)
    undo(root, receipt)
    assert content() == before


def test_what_the_database_cascades_to_comes_back(root, deletable):
    deletable(Marsh)
    marsh = Marsh.objects.create(name="Fen")
    Reed.objects.create(marsh=marsh)
    Heron.objects.create(marsh=marsh)
    comes_back(root, marsh)


def test_composite_keys_and_relations_to_other_columns_come_back(root):
    region = Region.objects.create(name="North")
    Slot.objects.create(region=region, day=date(2027, 1, 2))
    station = Station.objects.create(code="N1", region=region)
    Reading.objects.create(station=station, backup=station).regions.add(region)
    with vault_exposed():
        comes_back(root, region)


def test_a_restoration_is_a_change_that_can_be_undone_until_the_row_changes(editor, article):
    undone = comes_back(editor, article)
    assert undone["can_undo"]
    again = undo(editor, undone)
    assert not Article.objects.exists()
    last = undo(editor, again)
    Source.objects.update(title="Later")
    assert "changed since it was brought back" in why_not(editor, last)


def test_a_delete_is_undone_once(editor, article):
    first = delete(editor, article)
    undo(editor, first)
    assert undo(editor, first)["count"] == 0
    save(editor, article, title="Later")
    delete(editor, article)
    assert "Undo that later delete" in why_not(editor, first)


def test_the_earlier_history_comes_back_too(editor, article):
    edit = save(editor, article, title="New")
    comes_back(editor, article)
    assert [change["verb"] for change in history(editor, article)] == ["add", "delete", "change"]
    undo(editor, edit)
    assert Article.objects.get().title == article.title


def test_a_change_that_edits_and_deletes_is_undone(editor, article):
    steps = [
        {"tool": "entity_save", "arguments": {"entity": ref(article), "values": {"title": "New"}}},
        {"tool": "entity_delete", "arguments": {"entity": ref(article)}},
        {"tool": "entity_delete", "arguments": {"entity": ref(article.author)}},
    ]
    receipt = ok(editor, "run_steps", steps=steps)
    assert receipt["can_undo"]
    assert undo(editor, receipt)["count"] == 2
    assert (Article.objects.get().title, Source.objects.count()) == (article.title, 1)


def test_no_receiver_of_the_sites_runs(editor, article):
    receipt, saved = delete(editor, article), []

    def receiver(instance, **kwargs):
        saved.append(instance)

    post_save.connect(receiver, Article)
    undo(editor, receipt)
    post_save.disconnect(receiver, Article)
    assert saved == []


class TestConflicts:
    @pytest.mark.parametrize("field", ["id", "slug"])
    def test_a_key_or_a_unique_value_that_is_taken(self, editor, article, field):
        receipt = delete(editor, article)
        Article.objects.create(**{"slug": "other", "author": editor.author, field: getattr(article, field)})
        assert f"another row has since taken its {field}" in why_not(editor, receipt)

    def test_a_row_that_it_needs_is_gone(self, editor, article):
        receipt = delete(editor, article)
        Author.objects.filter(pk=article.author_id).delete()
        assert "its author points to a row that has been deleted" in why_not(editor, receipt)

    def test_a_link_to_a_row_that_is_gone_stays_away_and_the_reply_says_so(self, editor, article, image):
        Article.objects.update(hero=image)
        receipt = delete(editor, article)
        Tag.objects.all().delete()
        Image.objects.all().delete()
        assert "did not come back" in undo(editor, receipt)["notices"][0]
        assert (Article.objects.get().hero, Article.tags.through.objects.count()) == (None, 0)

    def test_a_relation_that_was_reset_and_has_been_set_since(self, editor, article, image):
        Article.objects.update(hero=image)
        with exposed(Image, write=True, delete=True):
            receipt = delete(editor, image)
            Article.objects.update(hero=Image.objects.create(title="Later"))
            assert f"{ref(article)}, which has been edited since" in why_not(editor, receipt)


class TestRights:
    def test_it_needs_the_rights_to_add_and_to_delete(self, root):
        user, author = staff("view_author", "delete_author"), Author.objects.create(name="Ann")
        receipt = delete(user, author)
        assert (receipt["can_undo"], "rights to add" in receipt["why_not"]) == (False, True)
        why_not(user, receipt, "access")
        why_not(staff("view_author", "change_author", "add_author"), receipt, "access")
        undo(root, receipt)

    def test_an_editor_sees_and_undoes_anothers_delete_and_a_contributor_does_not(
        self, root, editor, contributor, editors_article
    ):
        receipt = delete(root, editors_article)
        assert seen_in_the_admin(contributor, receipt["change"]) == []
        assert "no such change" in why_not(contributor, receipt)
        assert [shown.label for shown in seen_in_the_admin(editor, receipt["change"])] == [editors_article.title]
        undo(editor, receipt)

    def test_someone_who_could_not_delete_the_cascade_cannot_bring_it_back(self, root):
        region = Region.objects.create(name="North")
        Station.objects.create(code="N1", region=region)
        with vault_exposed():
            user = staff("view_region", "add_region", "change_region", "delete_region")
            assert "could delete" in why_not(user, delete(root, region), "access")

    def test_nothing_of_what_is_kept_can_be_read(self, root, client):
        case = Case.objects.create(title="Open", portal_password="s3cret-marker")
        Payment.objects.create(case=case, payee="hidden-marker")
        with vault_exposed():
            receipt = delete(root, case)
            assert holders_of("-marker", decrypted=False) == set()
            client.force_login(root)
            assert "-marker" not in client.get(reverse("admin:handrail_edit_change", args=[receipt["change"]])).text
            assert "-marker" not in json.dumps(undo(root, receipt))
        assert holders_of("s3cret", decrypted=False) == set()
        assert (Case.objects.get().portal_password, Payment.objects.get().payee) == ("s3cret-marker", "hidden-marker")

    @pytest.mark.parametrize("guarded", [Article, Source])
    def test_it_waits_for_approval(self, client, editor, root, article, guarded):
        before, receipt = content(), delete(editor, article)
        (own := admin.AdminSite("sources")).register(Source)
        with exposed(guarded, write=True, delete=True, approval=True, site=own if guarded is Source else None):
            url = undo(editor, receipt)["approval_url"]
            assert not Article.objects.exists()
            client.force_login(root)
            page = client.get(url).text
            assert article.title in page
            assert "1 of blog.source" in page
            client.post(url, {"decision": "approve"})
        assert content() == before
        assert history(root, article)[0].items() >= {"undoes": receipt["change"], "approved_by": "root"}.items()


class TestWhatCannotBeWhole:
    def barred(self, user, row):
        receipt = delete(user, row)
        assert not receipt["can_undo"]
        assert receipt["why_not"] in why_not(user, receipt)
        return receipt["why_not"]

    def test_a_soft_delete(self, root, monkeypatch):
        monkeypatch.setattr(Author, "delete", lambda row: Author.objects.update(bio="Gone"))
        assert "kept the row" in self.barred(root, Author.objects.create(name="Ann"))

    @pytest.mark.parametrize("when", [lambda action: action(), transaction.on_commit], ids=["at once", "on commit"])
    def test_a_file_that_the_sites_code_removes(self, root, image, when):
        def receiver(instance, **kwargs):
            when(lambda: instance.file.delete(save=False))

        post_delete.connect(receiver, Image)
        with exposed(Image, write=True, delete=True):
            assert "file" in self.barred(root, image)
        post_delete.disconnect(receiver, Image)

    def test_a_file_that_goes_later(self, root, image):
        with exposed(Image, write=True, delete=True):
            receipt = delete(root, image)
            image.file.storage.delete(image.file.name)
            assert "no longer in storage" in why_not(root, receipt)

    @pytest.mark.parametrize(("limit", "value"), [("MAX_ROWS", 2), ("MAX_BYTES", 50)])
    def test_too_much(self, root, article, monkeypatch, limit, value):
        monkeypatch.setattr(journal, limit, value)
        assert "more than the history keeps" in self.barred(root, article)

    def test_a_site_that_keeps_nothing(self, root, article, settings):
        settings.HANDRAIL = {"UNDO_DAYS": 0}
        assert "keeps no deleted rows" in self.barred(root, article)
        assert holders_of("Bicycles") == set()

    def test_one_that_is_too_old(self, root, article):
        receipt = delete(root, article)
        Edit.objects.update(at=timezone.now() - timedelta(days=30))
        assert "for 30 days" in why_not(root, receipt)

    def test_a_key_that_is_gone(self, root, article, settings):
        receipt, key = delete(root, article), settings.SECRET_KEY
        settings.SECRET_KEY = "another"
        assert "SECRET_KEY" in why_not(root, receipt)
        settings.SECRET_KEY_FALLBACKS = [key]
        undo(root, receipt)


def test_a_file_that_was_missing_all_along_is_no_obstacle(root):
    with exposed(Image, write=True, delete=True):
        comes_back(root, Image.objects.create(title="Lost", file="images/lost.png"))


def test_a_bulk_delete_comes_back_as_one_change(root, article, editors_article):
    before, receipt = content(), ok(root, "entity_delete", type="blog.article", all=True)
    assert (receipt["can_undo"], undo(root, receipt)["count"], content()) == (True, 2, before)


def test_what_the_sites_own_delete_takes_and_changes_comes_back(root, tags, monkeypatch):
    def own_delete(row):
        Tag.objects.filter(name="coast").delete()
        Specimen.objects.update(integer=F("integer") - 1)
        return Model.delete(row)

    Specimen.objects.create(integer=5)
    monkeypatch.setattr(Author, "delete", own_delete)
    comes_back(root, Author.objects.create(name="Ann"))


def test_a_user_comes_back_with_their_password_and_permissions(root, editor):
    editor.set_password("Tr1cky-horse")
    editor.save()
    with exposed(User, write=True, delete=True):
        comes_back(root, editor)
    assert User.objects.get(pk=editor.pk).check_password("Tr1cky-horse")
    assert User.objects.get(pk=editor.pk).has_perm("blog.change_article")
