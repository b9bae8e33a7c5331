"""Nothing on an approval model changes before a person approves it."""

import base64
import threading
from datetime import timedelta
from decimal import Decimal
from pathlib import Path

import pytest
from django import forms
from django.apps import apps
from django.contrib import admin
from django.contrib.auth.models import Permission, User
from django.db import connections, transaction
from django.test import Client, RequestFactory
from django.utils import timezone

from blog.models import Article, Author, Image, Source, Tag
from handrail import ANY_USER, AccessError, Context, DefinitionError, InputError, entities, tool
from handrail.entities.approval.decisions import approve, reject
from handrail.entities.approval.reviewing import Review
from handrail.entities.approval.rights import may_see
from handrail.models import Edit, Proposal
from handrail.tools import Caller
from tests.entities.admins import draft, inline, save, staff, unsaved
from tests.vault.models import Reading, Region, Station
from tests.wire import exposed, ok, ref, refused, run
from tests.zoo.models import Crate, Enclosure, Keeper, Sign, Species


@pytest.fixture(autouse=True)
def _approval(_exposures):
    with exposed(Article, write=True, delete=True, approval=True):
        yield


def visit(user):
    client = Client()
    client.force_login(user)
    request = RequestFactory().post("/")
    request.user, request.session = User.objects.get(pk=user.pk), client.session
    return request


def content():
    models = apps.get_app_config("blog").get_models(include_auto_created=True)
    return {model: list(model.objects.order_by("pk").values()) for model in models}


def propose(user, row, **values):
    url = ok(user, "entity_save", entity=row if isinstance(row, str) else ref(row), values=values)["approval_url"]
    return Proposal.objects.get(pk=url.split("/")[-3])


@tool(permission=ANY_USER, operation="write")
def headline(ctx: Context, article: Article) -> None:
    """Save through a site's own tool."""
    article.title = "Custom"
    entities.save(ctx, article)


@pytest.fixture
def routes(editor, article, image, tags):
    with exposed(Article, write=True):
        earlier = ok(editor, "entity_save", entity=ref(article), values={"hero": ref(image)})["change"]
    source, entity = article.sources.get(), ref(article)
    new = ok(editor, "entity_new", type="blog.article", values={"title": "T", "body": "B", "author": editor.author.pk})
    row = {"title": "S", "url": "https://example.org/"}
    return {
        "save": ("entity_save", {"entity": entity, "values": {"title": "New"}}),
        "members": ("entity_save", {"entity": entity, "values": {"tags": []}}),
        "new": ("entity_save", {"entity": new["entity"]}),
        "bulk": ("entity_update_many", {"type": "blog.article", "all": True, "values": {"price": {"add": 1}}}),
        "delete": ("entity_delete", {"entity": entity}),
        "cascade to null": ("entity_delete", {"entity": ref(image)}),
        "cascade to members": ("entity_delete", {"entity": ref(tags[0])}),
        "inline add": ("entity_save", {"entity": entity, "values": {"sources": {"add": [row]}}}),
        "inline change": ("entity_save", {"entity": entity, "values": {"sources": {"change": {str(source.pk): row}}}}),
        "inline remove": ("entity_save", {"entity": entity, "values": {"sources": {"remove": [source.pk]}}}),
        "action": ("entity_action", {"action": "publish", "entities": [entity]}),
        "undo": ("entity_undo", {"change": earlier}),
        "custom": ("headline", {"article": entity}),
        "steps": (
            "run_steps",
            {
                "steps": [
                    {"tool": "entity_save", "arguments": {"entity": ref(image), "values": {"title": "Free"}}},
                    {"tool": "entity_save", "arguments": {"entity": entity, "values": {"title": "Held"}}},
                ]
            },
        ),
    }


ROUTES = ["save", "members", "new", "bulk", "delete", "cascade to null", "cascade to members", "inline add"]
ROUTES += ["inline change", "inline remove", "action", "undo", "custom", "steps"]


@pytest.mark.parametrize("route", ROUTES)
def test_no_route_changes_a_row_before_a_person_approves(editor, root, routes, route):
    name, arguments = routes[route]
    with exposed(Image, write=True, delete=True), exposed(Tag, delete=True):
        before, edits = content(), Edit.objects.count()
        result = run(editor, name, **arguments)
        assert result.ok, result.message
        proposal = Proposal.objects.get()
        assert "Nothing is saved yet" in result.hints[0]
        assert str(proposal.pk) in result.outputs.get("approval_url", result.hints[0])
        assert not result.outputs.get("saved")
        assert (content(), Edit.objects.count()) == (before, edits)
        approve(visit(root), proposal.pk)
    assert content() != before
    edit = Edit.objects.latest("pk")
    assert (edit.username, edit.approver, edit.tool) == ("editor", "root", name)


def test_the_inline_of_an_approval_model_waits_under_a_free_parent(editor, article):
    class Sources(entities.Policy):
        def rows(self, ctx):
            return Source.objects.all()

        def allows(self, ctx, verb, row):
            return True

        def fields(self, ctx, row):
            return ["title", "url"]

    with exposed(Article, write=True, delete=True), exposed(Source, approval=True, policy=Sources):
        assert ok(editor, "entity_save", entity=ref(article), values={"title": "Free"})["saved"]
        propose(editor, article, sources={"remove": [article.sources.get().pk]})
        assert "approval_url" in ok(editor, "entity_delete", entity=ref(article))
    assert Source.objects.exists()


def test_a_hook_of_another_model_that_writes_to_an_approval_model_waits_too(editor, root, article, monkeypatch):
    def save_model(request, obj, form, change):
        obj.save()
        obj.articles.update(hero_alt=obj.name)

    monkeypatch.setattr(admin.site.get_model_admin(Author), "save_model", save_model)
    assert ok(editor, "entity_save", entity=ref(editor.author), values={"name": "No articles"})["saved"]
    before = content()
    proposal = propose(editor, article.author, name="Renamed")
    assert content() == before
    approve(visit(root), proposal.pk)
    assert Article.objects.get().hero_alt == "Renamed"


def test_steps_that_wait_cannot_include_a_raw_write(editor, article):
    @tool(permission=ANY_USER, operation="write")
    def add_tag_now() -> None:
        """Write directly."""
        Tag.objects.create(name="raw")

    steps = [{"tool": "add_tag_now"}, {"tool": "headline", "arguments": {"article": ref(article)}}]
    before = content()
    refused("input", editor, "run_steps", steps=steps)
    assert (content(), Proposal.objects.count()) == (before, 0)


def test_a_callable_decides_for_each_change_and_a_bulk_edit_waits_whole(editor, article, editors_article):
    with exposed(Article, write=True, approval=lambda ctx, write: write.values.get("price", 0) > 2):
        assert ok(editor, "entity_save", entity=ref(article), values={"title": "Free"})["saved"]
        Article.objects.filter(pk=editors_article.pk).update(price=5)
        before = content()
        assert ok(editor, "entity_update_many", type="blog.article", all=True, values={"price": {"add": "0.1"}})[
            "approval_url"
        ]
        assert content() == before
        approve(visit(editor), Proposal.objects.get().pk)
    assert sorted(Article.objects.values_list("price", flat=True)) == [Decimal("1.6"), Decimal("5.1")]


def test_editing_the_draft_does_not_alter_the_proposal(editor, article):
    handle = ok(editor, "entity_load", type="blog.article", id=article.pk)["entity"]
    proposal = propose(
        editor, handle, title="Proposed", sources={"add": [{"title": "S", "url": "https://example.org/"}]}
    )
    ok(editor, "field_set_value", entity=handle, field="title", value="Later")
    approve(visit(editor), proposal.pk)
    assert Article.objects.get().title == "Proposed"
    assert ok(editor, "entity_diff", entity=handle)["changes"] == [
        {"field": "title", "old": "Proposed", "new": "Later"}
    ]


def test_a_proposal_has_its_own_copy_of_a_file(editor, image):
    from handrail import HandleStore

    picture, store = Path(image.file.path).read_bytes(), HandleStore(editor)
    stored = store.store(picture)
    with exposed(Image, write=True, approval=True):
        proposal = propose(editor, image, file={"handle": stored, "name": "new.png"})
        store.update(stored, base64.b64encode(picture))
        approve(visit(editor), proposal.pk)
    assert Path(Image.objects.get().file.path).read_bytes() == picture


def test_proposing_a_new_row_twice_adds_it_once(editor, routes):
    handle = routes["new"][1]["entity"]
    first = propose(editor, handle)
    assert propose(editor, handle) == first
    second = propose(editor, handle, title="Other")
    approve(visit(editor), first.pk)
    with pytest.raises(InputError, match="added already"):
        approve(visit(editor), second.pk)
    assert ok(editor, "entity_history", entity=handle)["changes"][0]["verb"] == "add"
    assert Article.objects.count() == 2


@pytest.mark.parametrize("route", ["save", "delete", "action"])
def test_a_proposal_whose_row_has_changed_is_refused_with_the_conflict(editor, routes, route):
    ok(editor, routes[route][0], **routes[route][1])
    Article.objects.update(title="Theirs")
    before = content()
    with pytest.raises(InputError, match="Conflict"):
        approve(visit(editor), Proposal.objects.get().pk)
    assert (content(), Proposal.objects.get().state) == (before, "waiting")


def test_the_agent_reads_the_reason_for_a_rejection(editor, contributor, article):
    proposal = propose(contributor, article, title="New")
    reject(visit(editor), proposal.pk, "Too short.")
    [decision] = ok(contributor, "entity_history", entity=ref(article))["proposals"]
    assert decision.items() >= {"status": "rejected", "reason": "Too short.", "decided_by": "editor"}.items()
    with pytest.raises(AccessError, match="rejected already"):
        approve(visit(editor), proposal.pk)


@pytest.mark.parametrize("values", [{"status": "review"}, {"notes": "Hidden"}, {"author": "editor"}])
def test_an_approver_needs_the_permission_for_that_very_change(editor, contributor, article, values):
    values = {"author": ref(editor.author)} if "author" in values else values
    with pytest.raises(AccessError):
        approve(visit(contributor), propose(editor, article, **values).pk)


def test_a_proposed_row_is_shown_only_to_those_who_could_add_it(contributor, root, routes):
    proposal = propose(User.objects.get(username="editor"), routes["new"][1]["entity"])
    assert [may_see(Context(Caller(user=user)), proposal) for user in (contributor, root)] == [False, True]


def test_the_proposer_is_checked_again(editor, contributor, article):
    proposal = propose(contributor, article, title="New")
    contributor.groups.get().permissions.remove(Permission.objects.get(codename="change_article"))
    with pytest.raises(AccessError):
        approve(visit(editor), proposal.pk)
    assert Article.objects.get().title == article.title


def test_a_site_may_require_another_approver(editor, root, article, settings):
    settings.HANDRAIL = {"SEPARATE_APPROVER": True}
    proposal = propose(editor, article, title="New")
    with pytest.raises(AccessError, match="other than the proposer"):
        approve(visit(editor), proposal.pk)
    assert approve(visit(root), proposal.pk).state == "approved"


def test_a_proposal_expires(editor, article):
    proposal = propose(editor, article, title="New")
    Proposal.objects.update(at=timezone.now() - timedelta(days=8))
    with pytest.raises(AccessError, match="expired"):
        approve(visit(editor), proposal.pk)


def test_no_tool_and_no_request_without_a_login_can_approve(editor, article):
    proposal, request = propose(editor, article, title="New"), visit(editor)

    @tool(permission=ANY_USER, operation="write")
    def rubber_stamp() -> None:
        """Approve from inside a call."""
        approve(request, proposal.pk)

    refused("access", editor, rubber_stamp)
    request.session = {}
    with pytest.raises(AccessError):
        approve(request, proposal.pk)
    with pytest.raises(DefinitionError):
        entities.expose(Proposal, write=True)


@pytest.mark.django_db(transaction=True)
def test_the_site_is_told_after_the_commit_and_two_approvals_at_once_apply_once(editor, root, article):
    heard, outcomes, barrier = [], [], threading.Barrier(2)

    def hear(proposal, url, **kwargs):
        heard.append((url, connections["default"].in_atomic_block))

    def decide(request):
        barrier.wait()
        try:
            outcomes.append(approve(request, proposal.pk).state)
        except AccessError as error:
            outcomes.append(error.message)
        connections.close_all()

    entities.proposal_created.connect(hear)
    proposal = propose(editor, article, sources={"add": [{"title": "Once", "url": "https://example.org/"}]})
    assert heard == [(f"/admin/handrail/proposal/{proposal.pk}/change/", False)]
    threads = [threading.Thread(target=decide, args=[visit(user)]) for user in (editor, root)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert sorted(outcomes) == ["This proposal is approved already.", "approved"]
    assert Source.objects.filter(title="Once").count() == 1


def hook(monkeypatch, model, name, function):
    monkeypatch.setattr(admin.site.get_model_admin(model), name, function)


def cleaning(monkeypatch, model, step):
    """Give a model's admin a form whose clean() takes this step."""
    hook(monkeypatch, model, "form", type("Form", (forms.ModelForm,), {"clean": lambda form: step(form) and None}))


def lines(user, proposal):
    sections = Review(Context(Caller(user=user)), Proposal.objects.get(pk=proposal.pk)).sections
    return {line.field: line.new for section in sections for line in section.lines}


def step(name, **arguments):
    return {"tool": name, "arguments": arguments}


@pytest.mark.parametrize("model", [Article, Author])
def test_a_form_cannot_write_to_an_approval_model_as_it_cleans(editor, article, monkeypatch, model):
    cleaning(monkeypatch, model, lambda form: Article.objects.update(title="Slipped in"))
    entity, values = (article, {"body": "B"}) if model is Article else (editor.author, {"name": "N"})
    before = content()
    assert "form writes to blog.article" in unsaved(editor, entity, "access", **values).message
    assert content() == before


def test_a_form_field_cannot_write_to_an_approval_model_as_a_value_is_drafted(editor, administer):
    class Tagging(forms.ModelForm):
        name = forms.CharField(validators=[lambda name: Tag.objects.get_or_create(name=name)])

    administer(Author, form=Tagging)
    with exposed(Tag, approval=True):
        refused("access", editor, "field_set_value", entity=ref(editor.author), field="name", value="new")
    assert not Tag.objects.exists()


def test_what_a_form_writes_as_it_cleans_waits_with_the_save(editor, article, monkeypatch):
    cleaning(monkeypatch, Article, lambda form: Tag.objects.get_or_create(name="made"))
    before = content()
    proposal = propose(editor, article, title="New")
    assert content() == before
    approve(visit(editor), proposal.pk)
    assert Tag.objects.filter(name="made").exists()


def test_what_a_form_sets_is_put_to_the_callable_and_shown(editor, article, monkeypatch):
    cleaning(monkeypatch, Article, lambda form: form.cleaned_data.update(price=Decimal(7), title="TIDY"))
    with exposed(Article, write=True, approval=lambda ctx, write: "price" in write.values):
        assert lines(editor, propose(editor, article, title="tidy")) == {"title": "TIDY", "price": "7"}


def test_a_callable_is_asked_about_the_right_inline_row(root, article, administer):
    first, _ = article.sources.get(), article.sources.create(title="Second", url="https://z.example.org/")
    administer(Article, inlines=[inline(Source, fields=["title"], ordering=["-url"])])
    with exposed(Source, approval=lambda ctx, write: "title" in write.values):
        propose(root, article, sources={"change": {str(first.pk): {"title": "Held"}}})


@pytest.mark.parametrize(
    "sql",
    [
        "/* note */ UPDATE blog_article SET title = 'Raw'",
        "-- note\nUPDATE blog_article SET title = 'Raw'",
        "WITH one AS (SELECT 1) UPDATE blog_article SET title = 'Raw'",
        "UPDATE blog_article SET title = 'Raw' RETURNING id",
    ],
)
def test_a_hooks_write_waits_however_its_sql_is_written(editor, article, monkeypatch, sql):
    def save_model(*arguments):
        with connections["default"].cursor() as cursor:
            cursor.execute(sql)

    hook(monkeypatch, Author, "save_model", save_model)
    propose(editor, editor.author, name="New")
    assert Article.objects.get().title == article.title


@pytest.mark.django_db(databases=["default", "other"])
def test_a_hooks_write_to_a_second_database_waits(editor, monkeypatch):
    Keeper.objects.using("other").create(code="old")
    hook(monkeypatch, Author, "save_model", lambda *arguments: Keeper.objects.using("other").update(code="new"))
    with exposed(Keeper, approval=True):
        propose(editor, editor.author, name="New")
    assert Keeper.objects.using("other").get().code == "old"


@pytest.mark.django_db(transaction=True)
def test_an_on_commit_hook_cannot_write_to_an_approval_model(editor, article, monkeypatch, caplog):
    def save_model(request, obj, form, change):
        transaction.on_commit(lambda: Tag.objects.create(name="free"))
        transaction.on_commit(lambda: Article.objects.update(title="Late"))

    hook(monkeypatch, Author, "save_model", save_model)
    save(editor, editor.author, name="New")
    assert Article.objects.get().title == article.title
    assert Tag.objects.filter(name="free").exists()
    assert "from writing to blog.article" in caplog.text


def test_two_proposals_from_one_draft_add_an_inline_row_once(editor, article):
    handle = draft(editor, article, sources={"add": [{"title": "Once", "url": "https://example.org/"}]})
    first, second = propose(editor, handle), propose(editor, handle, title="And this")
    other = propose(editor, article, sources={"add": [{"title": "Other", "url": "https://example.org/"}]})
    approve(visit(editor), first.pk)
    with pytest.raises(InputError, match="added already"):
        approve(visit(editor), second.pk)
    approve(visit(editor), other.pk)
    assert sorted(Source.objects.values_list("title", flat=True)) == ["Once", "Other", "Timetable"]


@pytest.mark.parametrize("then", ["action", "delete"])
def test_steps_that_edit_a_row_and_then_act_on_it_can_be_approved(editor, routes, then):
    ok(editor, "run_steps", steps=[step(routes[name][0], **routes[name][1]) for name in ("save", then)])
    approve(visit(editor), Proposal.objects.get().pk)
    assert list(Article.objects.values_list("title", "status")) == [("New", "published")] * (then == "action")


def test_steps_that_wait_cannot_set_a_field_twice_from_its_stored_value(editor, routes):
    twice = [step(routes["bulk"][0], **routes["bulk"][1])] * 2
    assert "a second time" in refused("input", editor, "run_steps", steps=twice).message


def test_steps_cannot_delete_more_than_their_proposal_shows(root, administer):
    crate, species = Crate.objects.create(name="c"), Species.objects.create(id="s", name="s")
    site = administer(Species)
    site.register(Crate)
    with exposed(Crate, delete=True, approval=True, site=site):
        moving = step("entity_save", entity=ref(species), values={"crate": ref(crate)})
        ok(root, "run_steps", steps=[moving, step("entity_delete", entity=ref(crate))])
        with pytest.raises(InputError, match="more than it shows"):
            approve(visit(root), Proposal.objects.get().pk)


@pytest.mark.parametrize("later", [lambda: Source.objects.update(title="L"), lambda: Article.objects.update(notes="L")])
def test_a_proposed_delete_never_takes_a_later_edit_with_it(root, article, later):
    with exposed(Article, delete=True, approval=True, fields=["title"]):
        ok(root, "entity_delete", entity=ref(article))
        later()
        with pytest.raises(InputError, match="Conflict"):
            approve(visit(root), Proposal.objects.get().pk)


def test_a_proposal_shows_and_holds_to_what_goes_with_an_inline_row(root, administer):
    region = Region.objects.create(name="North")
    station = Station.objects.create(code="a", region=region)
    Reading.objects.create(station=station)
    with exposed(Region, write=True, approval=True, site=administer(Region, inlines=[inline(Station)])):
        proposal = propose(root, region, stations={"remove": [station.pk]})
        assert "Clears a relation in 1" in Review(Context(Caller(user=root)), proposal).sections[0].note
        Reading.objects.create(station=station)
        with pytest.raises(InputError, match="Conflict"):
            approve(visit(root), proposal.pk)


def test_a_proposal_shows_an_inline_row_that_has_only_defaults(root, administer):
    pen = Enclosure.objects.create(name="Pen")
    with exposed(Enclosure, write=True, approval=True, site=administer(Enclosure, inlines=[inline(Sign)])):
        assert lines(root, propose(root, pen, sign={"add": [{}]})) == {"sign.new-1": "(a row)"}


def test_a_proposal_hides_an_inline_row_from_one_whose_inline_would(root, article, administer):
    def get_queryset(self, request):
        return Source.objects.all() if request.user.is_superuser else Source.objects.exclude(title="Covert")

    site = administer(Article, inlines=[inline(Source, get_queryset=get_queryset)])
    with exposed(Article, write=True, approval=True, site=site):
        proposal = propose(root, article, title="New", sources={"add": [{"title": "Covert", "url": "https://a.org/"}]})
        assert lines(staff("view_article", "view_source"), proposal) == {"title": "New"}
